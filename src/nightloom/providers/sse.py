"""Server-sent events from bytes, however those are chunked."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Event(NamedTuple):
    lines: tuple[str, ...]
    """As received, comments included."""

    @property
    def data(self) -> str:
        fields = [line[5:] for line in self.lines if line.startswith("data:")]
        return "\n".join([field.removeprefix(" ") for field in fields])


def read_events(chunks: Iterable[bytes]) -> Iterator[Event]:
    """The last event may lack its blank line, or be cut short: its reader can tell which."""
    lines: list[str] = []
    for line in _read_lines(chunks):
        if line:
            lines.append(line.decode(errors="replace"))
        elif lines:
            yield Event(tuple(lines))
            lines = []
    if lines:
        yield Event(tuple(lines))


def _read_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Lines are split as bytes: as text they would also break at U+2028, which JSON allows."""
    unfinished: list[bytes] = []
    after_cr = False
    for chunk in filter(None, chunks):
        rest = chunk.removeprefix(b"\n") if after_cr else chunk
        after_cr = chunk.endswith(b"\r")
        for piece in rest.splitlines(keepends=True):
            unfinished.append(piece)
            if piece.endswith((b"\n", b"\r")):
                yield b"".join(unfinished).rstrip(b"\r\n")
                unfinished = []
    yield b"".join(unfinished)
