"""Entries in words, for people."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from nightloom.providers.messages import ToolCall, calls_of, text_of
from nightloom.session.entries import Entry
from nightloom.session.entries.context import Compaction, Fold, ModelSwitch, Overflow
from nightloom.session.entries.conversation import Aside, Attachment, Prompt, Reply, ToolResult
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


@dataclass(frozen=True)
class Passage:
    entry: Entry
    title: str
    body: str = ""


def passages(log_entries: list[Entry], shown: list[Entry]) -> Iterator[Passage]:
    replies = (entry.id for entry in log_entries if isinstance(entry, Reply))
    turns = {entry_id: turn for turn, entry_id in enumerate(replies, 1)}
    for entry in shown:
        if isinstance(entry, Reply):
            lines = [text_of(entry.parts).strip(), *map(_call, calls_of(entry.parts))]
            body = "\n".join(filter(None, lines))
            yield Passage(entry, f"turn {turns[entry.id]} · {entry.model}", body)
        else:
            yield Passage(entry, *(_conversation(entry) or _context(entry) or _lifecycle(entry)))


def _call(call: ToolCall) -> str:
    if call.name == "bash" and "command" in call.arguments:
        return f"$ {call.arguments['command']}"
    return f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}"


def _conversation(entry: Entry) -> tuple[str, str] | None:
    match entry:
        case Prompt():
            return entry.origin, entry.text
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
            frames = f" · {len(entry.frames)} frames" if entry.frames else ""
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
        case End():
            return entry.outcome, entry.message
    return entry.type, ""


def _checks(checks: tuple[CheckRun, ...]) -> str:
    return "\n".join(f"{'passed' if c.passed else 'failed'}: {c.command}" for c in checks)
