"""Text as a string of grid cells, in which every character is visible and none is lost."""

import re
import unicodedata
from functools import cache
from importlib.resources import files

READING_GUIDE = files(__package__).joinpath("reading_guide.md").read_text("utf-8").strip()

# Up to four spaces take one cell, so a longer text never takes fewer cells than its beginning.
MARKS = {"    ": "▸", "   ": "∴", "  ": "▹", "\n": "▮", "\t": "↦", "\r": "◂"}
OPEN, CLOSE = "⟦", "⟧"
RESERVED = frozenset((*MARKS.values(), OPEN, CLOSE))
RIGHT_HALF = "\0"
"""Holds the second cell of a wide character."""

_BLANK_IN_THE_FONTS = "\u2800\uffa0"
_UNUSUAL = re.compile(r"[^ -~\n\t\r]")
_ESCAPE = re.compile(f"{OPEN}([0-9A-F]+){CLOSE}")
# Latin, Greek and Cyrillic letters, common punctuation, and box drawing.
_NARROW = re.compile(r"[ -\u04ff\u1e00-\u1fff\u2010-\u2027\u20ac\u2500-\u259f]")


def to_cells(text: str) -> str:
    cells = _UNUSUAL.sub(lambda found: _cells_of(found[0]), text)
    for whitespace, mark in MARKS.items():
        cells = cells.replace(whitespace, mark)
    return cells


def to_text(cells: str) -> str:
    text = cells.replace(RIGHT_HALF, "")
    for whitespace, mark in MARKS.items():
        text = text.replace(mark, whitespace)
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)


def undrawable_share(text: str) -> float:
    """The share of characters that appear as a code point, for want of a readable glyph."""
    escaped = sum(not is_drawable(found[0]) for found in _UNUSUAL.finditer(text))
    return escaped / len(text) if text else 0.0


@cache
def is_drawable(character: str) -> bool:
    """False for what the fonts lack, what is invisible, and what a plain grid would garble."""
    return (
        character <= "\uffff"
        and character not in RESERVED
        and character not in _BLANK_IN_THE_FONTS
        and unicodedata.category(character)[0] not in "CMZ"
        and unicodedata.bidirectional(character) not in ("R", "AL")
    )


def is_wide(character: str) -> bool:
    return character not in RESERVED and not _NARROW.match(character)


def _cells_of(character: str) -> str:
    if not is_drawable(character):
        return f"{OPEN}{ord(character):X}{CLOSE}"
    return character + RIGHT_HALF if is_wide(character) else character
