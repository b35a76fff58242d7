"""Failures, grouped by what caused them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from nightloom.outcomes import Outcome
from nightloom.session.result import Result

# A quoted command is part of a cause. Addresses, paths, ids and figures differ by repository.
_PARTICULARS = re.compile(r"(`[^`]*`)|[^\s`]*[/\d][^\s`]*")
_LONGEST_COMPARED = 1000


@dataclass(frozen=True)
class Cause:
    outcome: Outcome
    message: str
    """That of the first session. The others differ from it only in names and figures."""
    sessions: tuple[Result, ...]


def cause_of(result: Result) -> tuple[Outcome, str]:
    """Equal for two failures that the same mend would cure."""
    message = result.message.replace(result.repo, "/") if result.repo else result.message
    words = _PARTICULARS.sub(lambda match: match[1] or "", message[:_LONGEST_COMPARED])
    return result.outcome, words


def failures_by_cause(results: Iterable[Result]) -> list[Cause]:
    """The commonest first. Repositories that were never started come last."""
    groups: dict[tuple[Outcome, str], list[Result]] = {}
    for result in results:
        if result.exit_code:
            groups.setdefault(cause_of(result), []).append(result)
    ranked = sorted(groups.values(), key=lambda group: (group[0].session is None, -len(group)))
    return [Cause(group[0].outcome, group[0].message, tuple(group)) for group in ranked]
