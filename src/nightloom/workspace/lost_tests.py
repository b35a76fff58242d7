"""Finds tests that a patch deletes, empties or skips. Moving or renaming one is fine."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from itertools import islice

from nightloom.workspace.cases import Case, read_suite
from nightloom.workspace.diff import Diff

_TEST_FILE = re.compile(
    r"(test_.*|.*[._](test|spec))\.(py|sh|[cm]?[jt]sx?|go|rb|c|cc|cpp|php|exs)|.*\.bats"
)
_SIMILAR = 0.5
_MAX_CANDIDATES = 200


def lost_tests(diff: Diff) -> dict[str, str]:
    """What is wrong, by path."""
    before = {edit.path: read_suite(edit.path, edit.before) for edit in diff.edits}
    after = {edit.path: read_suite(edit.path, edit.after) for edit in diff.edits}
    old_cases = [case for suite in before.values() for case in suite.cases]
    successors = _successors(old_cases, [case for suite in after.values() for case in suite.cases])

    problems = {
        path: "is a test file and was deleted" for path in _deleted(diff) if not before[path].cases
    }
    sources: dict[str, set[str]] = defaultdict(set)
    for old in old_cases:
        if (new := successors.get(old)) is None:
            problems.setdefault(old.path, f"loses the test `{old.name}`")
            continue
        sources[new.path].add(old.path)
        if new.skips > old.skips:
            problems.setdefault(new.path, f"now skips the test `{new.name}`")
        elif new.is_hollow and not old.is_hollow:
            problems.setdefault(new.path, f"empties the test `{new.name}`")
    for path, suite in after.items():
        governs_old_tests = path in sources or path.endswith("conftest.py")
        if governs_old_tests and suite.skips > sum(
            before[each].skips for each in {path, *sources[path]}
        ):
            problems.setdefault(path, "now skips tests")
    return problems


def _deleted(diff: Diff) -> Iterator[str]:
    added = [edit for edit in diff.edits if edit.before is None and _TEST_FILE.fullmatch(edit.name)]
    names, texts = {edit.name for edit in added}, {edit.after for edit in added}
    for edit in diff.edits:
        was_test = (edit.before or "").strip() and _TEST_FILE.fullmatch(edit.name)
        moved = edit.name in names or edit.before in texts
        if was_test and not (edit.after or "").strip() and not moved:
            yield edit.path


def _successors(old_cases: list[Case], new_cases: list[Case]) -> dict[Case, Case]:
    """Pair each case with what became of it, from the surest sign to the least sure."""
    pairs: dict[Case, Case] = {}
    free = dict.fromkeys(new_cases)
    signs: tuple[Callable[[Case], Hashable], ...] = (
        lambda case: (case.path, case.name, case.body),
        lambda case: (case.path, case.name),
        lambda case: case.name,
        lambda case: _words(case.body),
    )
    for sign in signs:
        waiting = defaultdict(list)
        for new in reversed(free):
            waiting[sign(new)].append(new)
        for old in old_cases:
            if old not in pairs and (matches := waiting[sign(old)]):
                pairs[old] = matches.pop()
                del free[pairs[old]]
    words = {new: _words(f"{new.name} {new.body}") for new in free}
    for old in (case for case in old_cases if case not in pairs):
        own = _words(f"{old.name} {old.body}")
        scores = {new: _overlap(own, words[new]) for new in islice(words, _MAX_CANDIDATES)}
        if scores and scores[best := max(scores, key=scores.__getitem__)] >= _SIMILAR:
            pairs[old] = best
            del words[best]
    return pairs


def _words(text: str) -> frozenset[str]:
    """Without those that any test has."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", text)
    return frozenset(map(str.lower, words)) - {
        "test",
        "assert",
        "self",
        "expect",
        "equal",
        "to",
        "be",
    }


def _overlap(some: frozenset[str], others: frozenset[str]) -> float:
    return 2 * len(some & others) / (len(some) + len(others) or 1)
