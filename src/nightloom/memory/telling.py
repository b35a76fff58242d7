"""A session's entries as text to remember, without anything that memory supplied."""

import re
from collections.abc import Iterable, Iterator

from nightloom.providers.messages import calls_of, text_of
from nightloom.session.entries import Entry
from nightloom.session.entries.conversation import Prompt, Reply, ToolResult
from nightloom.session.entries.lifecycle import Patch, Verdict
from nightloom.session.entries.memory import Recall
from nightloom.session.excerpts import head_and_tail, one_line, printable
from nightloom.session.log import SessionLog

MEMORY_TOOLS = ("retain", "recall", "reflect")
MESSAGE_CHARS = 20_000
CALL_CHARS = 300
SHORTEST_RECALLED_CHARS = 12
MOST_FILES = 10

_MEMORY_BLOCK = re.compile(
    r"<(memories|mental_models|hindsight_memories|relevant_memories)>(?:(?!<\1>).)*?</\1>",
    re.DOTALL,
)
_QUOTED_LINE = re.compile(r"^> (?:[-*] )?(.+?)[ .]*$", re.MULTILINE)


def quoted(text: str) -> str:
    """Remembered text is always quoted, so none of it can pose as a heading with a verdict."""
    lines = (" ".join(line.split()) for line in printable(text).splitlines())
    return "\n".join(f"> {line}" for line in lines if line)


def prompts_of(log: SessionLog) -> list[str]:
    return [prompt.text for prompt in log.every(Prompt) if prompt.origin in ("task", "say")]


def without_recalled(text: str, log: SessionLog) -> str:
    """A model may repeat what it was reminded of. Stored again, that would pass for news."""
    text = _MEMORY_BLOCK.sub("", text)
    for line in log.view(_Recalled).lines:
        text = text.replace(line, "(recalled)")
    return text


def told(entries: Iterable[Entry], log: SessionLog, *, result_chars: int = 0) -> str:
    """Tool output is left out unless it is a failure, or `result_chars` makes room for it."""
    passages = (
        f"[{role}] {kept}"
        for entry in entries
        for role, text in _said(entry, result_chars)
        if (kept := head_and_tail(without_recalled(text, log).strip(), MESSAGE_CHARS))
    )
    return printable("\n".join(passages))


def changed_files(patch: Patch | None) -> str:
    paths = [file.path for file in patch.files] if patch else []
    more = f" and {len(paths) - MOST_FILES} more" if len(paths) > MOST_FILES else ""
    return ", ".join(one_line(path, 100) for path in paths[:MOST_FILES]) + more


def objections(verdict: Verdict) -> str:
    failed = (f"`{c.command}` fails ({c.last_words})." for c in verdict.checks if not c.passed)
    return " ".join((*verdict.broken_rules, *failed))


def _said(entry: Entry, result_chars: int) -> Iterator[tuple[str, str]]:
    match entry:
        case Prompt(origin="task" | "say"):
            yield "user", entry.text
        case Reply():
            yield "agent", text_of(entry.parts)
            for call in calls_of(entry.parts):
                if call.name not in MEMORY_TOOLS:
                    subject = call.arguments.get("command") or call.arguments.get("path") or ""
                    yield "call", one_line(f"{call.name} {subject}", CALL_CHARS)
        case ToolResult(is_error=True) if entry.tool not in MEMORY_TOOLS:
            yield "call failed", head_and_tail(entry.text, max(CALL_CHARS, result_chars))
        case ToolResult() if result_chars and entry.tool not in MEMORY_TOOLS:
            yield "result", head_and_tail(entry.text, result_chars)
        case Verdict(passed=False):
            yield "harness", f"The work above was rejected: {objections(entry)}"


class _Recalled:
    def __init__(self) -> None:
        self.lines: tuple[str, ...] = ()

    def apply(self, entry: Entry) -> None:
        is_answer = isinstance(entry, ToolResult) and entry.tool in MEMORY_TOOLS
        if isinstance(entry, Recall) or (is_answer and isinstance(entry, ToolResult)):
            lines = {*self.lines, *_QUOTED_LINE.findall(entry.text)}
            telling = (line for line in lines if len(line) >= SHORTEST_RECALLED_CHARS)
            self.lines = tuple(sorted(telling, key=len, reverse=True))
