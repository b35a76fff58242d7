"""Noticing that the model goes round in circles."""

import re
from dataclasses import dataclass, field
from typing import Any

from nightloom.providers.messages import calls_of
from nightloom.session.entries.conversation import Prompt, Reply, ToolResult
from nightloom.session.log import SessionLog

WARN_AFTER = 3
STUCK_AFTER = 6
# Shorter than folding's reach, so fetching back what was folded is not taken for a loop.
LONGEST_CYCLE = 8
NUMBERS = re.compile(r"\d+")


@dataclass
class _Turn:
    calls: list[Any]
    results: list[ToolResult] = field(default_factory=list)


def repeated_turns(log: SessionLog) -> int:
    """How many of the latest turns redid a recent one: same calls, same answers, same files."""
    *earlier, latest = _recent_turns(log)
    if all(turn.calls != latest.calls for turn in earlier):
        return 0
    log.flush()  # The latest checkpoint may still be on its way.
    signatures, tree = [], None
    for turn in _recent_turns(log):
        tree = next((r.checkpoint.tree for r in reversed(turn.results) if r.checkpoint), tree)
        signatures.append((turn.calls, [_gist(result) for result in turn.results], tree))
    repeats = 0
    while signatures and signatures.pop() in signatures[-LONGEST_CYCLE:]:
        repeats += 1
    return repeats


def _gist(result: ToolResult) -> str | None:
    """Output without what differs from run to run, such as times and process ids."""
    return None if result.is_error else NUMBERS.sub("", result.text)


def _recent_turns(log: SessionLog) -> list[_Turn]:
    turns: list[_Turn] = []
    results: list[ToolResult] = []
    for entry in reversed(log.entries):
        if isinstance(entry, ToolResult):
            results.insert(0, entry)
        elif isinstance(entry, Reply):
            calls = [(call.name, call.arguments) for call in calls_of(entry.parts)]
            turns.insert(0, _Turn(calls, results))
            results = []
        is_new_work = isinstance(entry, Prompt) and entry.origin != "notice"
        if is_new_work or len(turns) == LONGEST_CYCLE + STUCK_AFTER:
            break
    return turns
