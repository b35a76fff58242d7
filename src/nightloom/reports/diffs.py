"""A patch, as files and numbered lines."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
KINDS = {"+": "add", "-": "del", " ": "same"}
PLUMBING = ("index ", "--- ", "+++ ")
RENAMED = "rename to "
LINE_CHARS = 1000
MARKUP_CHARS_PER_LINE = 40


class Line(NamedTuple):
    kind: str
    number: int | None
    text: str


@dataclass
class FileDiff:
    path: str
    lines: list[Line] = field(default_factory=list)
    added: int = 0
    removed: int = 0


@dataclass
class Diff:
    files: list[FileDiff] = field(default_factory=list)
    is_cut: bool = False
    problem: str | None = None


def parse_diff(patch: str, chars: int) -> Diff:
    """As much of the patch as fills about `chars` of a page."""
    diff = Diff()
    for section in re.split(r"^diff --git ", patch, flags=re.M)[1:]:
        if chars <= 0:
            diff.is_cut = True
            break
        file = _file(section)
        for index, line in enumerate(file.lines):
            if chars <= 0:
                diff.is_cut, file.lines = True, file.lines[:index]
                break
            chars -= len(line.text) + MARKUP_CHARS_PER_LINE
        chars -= len(file.path) + MARKUP_CHARS_PER_LINE
        diff.files.append(file)
    return diff


def _file(section: str) -> FileDiff:
    text, binary_marker, _ = section.partition("\nGIT binary patch\n")
    names, *lines = text.removesuffix("\n").split("\n")
    old, new = None, None
    file = FileDiff(_path(names, lines))
    for whole in lines:
        line = whole[:LINE_CHARS].removesuffix("\r") + "…" * (len(whole) > LINE_CHARS)
        if hunk := HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
        if old is not None and new is not None and (kind := KINDS.get(line[:1])):
            file.lines.append(Line(kind, old if kind == "del" else new, line))
            old, new = old + (kind != "add"), new + (kind != "del")
            file.added, file.removed = file.added + (kind == "add"), file.removed + (kind == "del")
        elif not line.startswith(PLUMBING):
            file.lines.append(Line("note", None, line))
    if binary_marker:
        file.lines.append(Line("note", None, "binary file"))
    return file


def _path(names: str, lines: list[str]) -> str:
    """From `a/x b/x`, unless the file was renamed. Git quotes an unusual name as C would."""
    renamed = (line.removeprefix(RENAMED) for line in lines if line.startswith(RENAMED))
    name = next(renamed, None) or names[len(names) // 2 + 1 :].replace("b/", "", 1)
    if not name.startswith('"'):
        return name
    return name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
