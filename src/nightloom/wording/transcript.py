"""Entries in words, for people."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from nightloom.figures import counted
from nightloom.providers.messages import ToolCall, calls_of, text_of
from nightloom.session.entries import Entry
from nightloom.session.entries.base import StoredImage
from nightloom.session.entries.context import Compaction, Fold, ModelSwitch, Overflow
from nightloom.session.entries.conversation import Aside, Attachment, Prompt, Reply, ToolResult
from nightloom.session.entries.forge import Push
from nightloom.session.entries.lifecycle import (
    Base,
    Baseline,
    CheckRun,
    Claim,
    End,
    Patch,
    Start,
    Steer,
    Verdict,
)
from nightloom.session.entries.memory import MemoryProblem, MemorySwitch, Recall, Retain

PROMPT_TITLES = {
    "task": "task",
    "say": "from the user",
    "verdict": "from the checks",
    "notice": "from the harness",
}


@dataclass(frozen=True)
class Passage:
    entry: Entry
    title: str
    body: str = ""
    calls: tuple[str, ...] = ()
    images: tuple[StoredImage, ...] = ()

    @property
    def is_failure(self) -> bool:
        match self.entry:
            case ToolResult(is_error=True) | Verdict(passed=False) | Overflow() | MemoryProblem():
                return True
        return isinstance(self.entry, End) and bool(self.entry.outcome.exit_code)


def passages(log_entries: list[Entry], shown: list[Entry]) -> Iterator[Passage]:
    replies = (entry.id for entry in log_entries if isinstance(entry, Reply))
    turns = {entry_id: turn for turn, entry_id in enumerate(replies, 1)}
    for entry in shown:
        if isinstance(entry, Reply):
            title, calls = f"turn {turns[entry.id]} · {entry.model}", calls_of(entry.parts)
            yield Passage(entry, title, text_of(entry.parts).strip(), tuple(map(_call, calls)))
        else:
            yield Passage(entry, *_words(entry), images=_images(entry))


def title_of(entry: Entry) -> str:
    return _words(entry)[0]


def _words(entry: Entry) -> tuple[str, str]:
    return _conversation(entry) or _context(entry) or _memory(entry) or _lifecycle(entry)


def _images(entry: Entry) -> tuple[StoredImage, ...]:
    if isinstance(entry, Compaction):
        return entry.frames
    return entry.images if isinstance(entry, Prompt | ToolResult) else ()


def _call(call: ToolCall) -> str:
    match call.name, call.arguments:
        case "bash", {"command": str(command)}:
            return f"$ {command}"
        case "edit", {"path": str(path), "old": str(old), "new": str(new)}:
            everywhere = " (every match)" if call.arguments.get("all") else ""
            return f"edit {path}{everywhere}{_marked('-', old)}{_marked('+', new)}"
        case "write", {"path": str(path), "content": str(content)}:
            return f"write {path}{_marked('+', content)}"
        case "read", {"path": str(path), **rest} if not rest:
            return f"read {path}"
    return f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}"


def _marked(sign: str, text: str) -> str:
    return "".join(f"\n{sign} {line}" for line in text.splitlines())


def _memory(entry: Entry) -> tuple[str, str] | None:
    match entry:
        case MemorySwitch():
            return " · ".join(filter(None, ("memory", entry.backend, entry.bank))), ""
        case Recall():
            return "recalled" if entry.text else "nothing recalled", entry.text
        case Retain():
            return f"memory · retaining up to entry {entry.through}", ""
        case MemoryProblem():
            return f"memory · {entry.step} failed", entry.message
    return None


def _conversation(entry: Entry) -> tuple[str, str] | None:
    match entry:
        case Prompt():
            return PROMPT_TITLES[entry.origin], entry.text
        case ToolResult():
            return f"{entry.tool} {'failed' if entry.is_error else 'result'}", entry.text
        case Aside():
            return f"{entry.purpose} · {entry.model}", entry.text or ""
        case Attachment():
            return f"attached · {entry.name} · {entry.lines:,} lines", ""
    return None


def _context(entry: Entry) -> tuple[str, str] | None:
    match entry:
        case Compaction():
            origin = f", downgraded from {entry.downgraded_from}" if entry.downgraded_from else ""
            sizes = f"{entry.tokens_before:,} → {entry.tokens_after:,} tokens"
            frames = f" · {counted(len(entry.frames), 'frame')}" if entry.frames else ""
            return f"compacted ({entry.method}{origin}) · {sizes}{frames}", entry.summary
        case ModelSwitch():
            return f"{entry.cause} · {entry.previous} → {entry.to}", entry.reason
        case Fold():
            return f"folded the tool output up to entry {entry.through}", ""
        case Overflow():
            return f"too large for {entry.model}", entry.message
    return None


def _lifecycle(entry: Entry) -> tuple[str, str]:
    match entry:
        case Start():
            return f"session {entry.session} · {entry.repo} · {entry.at:%Y-%m-%d %H:%M} UTC", ""
        case Claim():
            return f"running on {entry.host}", ""
        case Steer():
            return "steered", json.dumps(entry.settings) if entry.settings else ""
        case Base():
            return f"base commit {entry.commit[:12]}", ""
        case Baseline():
            return "checks before", _checks(entry.checks)
        case Verdict():
            body = "\n".join((*entry.broken_rules, _checks(entry.checks)))
            return f"verdict · {'accepted' if entry.passed else 'rejected'}", body
        case Patch():
            return "patch", "\n".join(f"{file.status} {file.path}" for file in entry.files)
        case Push():
            return f"pushing {entry.commit[:12]} to {entry.branch}", ""
        case End():
            return entry.outcome, entry.message
    return entry.type, ""


def _checks(checks: tuple[CheckRun, ...]) -> str:
    lines = (f"{'passed' if c.passed else 'failed'}: {c.command}\n{c.output}" for c in checks)
    return "\n".join(map(str.rstrip, lines))
