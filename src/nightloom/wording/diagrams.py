"""Mermaid diagrams, drawn as text by termaid."""

import re
import subprocess
import sys
import time
from importlib.util import find_spec

from nightloom.errors import BadInput
from nightloom.session.excerpts import one_line

SOURCE_CHARS = 10_000
DRAWING_CHARS = 30_000
COLUMNS = 100
DIAGRAM_SECONDS = 3
DOCUMENT_SECONDS = 5
FENCED = re.compile(r"^ {0,3}```mermaid[ \t]*\n([^`]*)```[ \t]*$", re.MULTILINE)


def draw(source: str) -> str:
    """In a process of its own, because a few dense lines can take minutes to lay out."""
    if not find_spec("termaid"):
        raise BadInput("Diagrams need termaid: install nightloom with its `mermaid` extra.")
    if len(source) > SOURCE_CHARS:
        raise BadInput(f"The diagram is over {SOURCE_CHARS:,} characters: split it.")
    command = [sys.executable, "-P", "-X", "utf8", "-m", "termaid", "--width", str(COLUMNS)]
    try:
        done = subprocess.run(
            command,
            input=source,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=DIAGRAM_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BadInput("The diagram takes too long to lay out: use fewer edges.") from None
    # A line that termaid skips makes the drawing wrong. One that is merely wide is still right.
    problems = [line for line in done.stderr.splitlines() if "cols wide" not in line]
    if done.returncode or problems or not done.stdout.strip():
        raise BadInput(f"The diagram cannot be drawn. {one_line(' '.join(problems), 300)}")
    if len(done.stdout) > DRAWING_CHARS:
        raise BadInput(f"The drawing is over {DRAWING_CHARS:,} characters: split the diagram.")
    return "\n".join(map(str.rstrip, done.stdout.splitlines())).strip("\n")


class Illustrator:
    """Draws the diagrams of one document, for as long as a reader would wait."""

    def __init__(self) -> None:
        self._seconds_left = float(DOCUMENT_SECONDS)
        self._drawn: dict[str, str | None] = {}

    def pieces(self, text: str) -> list[tuple[str, bool]]:
        """The text in order, and whether each piece is a drawing. Other diagrams stay source."""
        pieces, position = [], 0
        for match in FENCED.finditer(text):
            if drawing := self._drawing(match[1]):
                pieces += [(text[position : match.start()], False), (drawing, True)]
                position = match.end()
        pieces.append((text[position:], False))
        return [(piece.strip("\n"), is_drawing) for piece, is_drawing in pieces if piece.strip()]

    def _drawing(self, source: str) -> str | None:
        if source not in self._drawn and self._seconds_left > 0:
            started = time.monotonic()
            try:
                self._drawn[source] = draw(source)
            except BadInput:
                self._drawn[source] = None
            self._seconds_left -= time.monotonic() - started
        return self._drawn.get(source)
