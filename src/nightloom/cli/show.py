"""`show`: a session's transcript."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Literal

from pydantic_core import to_json

from nightloom.cli.options import AsJson
from nightloom.session.entries import Entry
from nightloom.session.excerpts import one_line, printable
from nightloom.session.log import SessionLog
from nightloom.session.progress import Progress
from nightloom.session.views import context_view, display_view, full_view
from nightloom.store import open_store
from nightloom.wording.diagrams import Illustrator
from nightloom.wording.transcript import Passage, passages

VIEWS = {"display": display_view, "context": context_view, "full": full_view}
INDENT = "   "
TITLE_CHARS = 400
BOLD, DIM, RED, GREEN, YELLOW, MAGENTA, CYAN = "1", "2", "31", "32", "33", "35", "36"
HEADING_COLOURS = {
    "start": BOLD,
    "prompt": YELLOW,
    "reply": CYAN,
    "compaction": MAGENTA,
    "switch": MAGENTA,
    "end": GREEN,
}
CHANGE_COLOURS = {"+": GREEN, "-": RED}

Paint = Callable[[str, str], str]


def show(
    session: str,
    /,
    *,
    view: Literal["display", "context", "full"] = "display",
    as_json: AsJson = False,
) -> None:
    """Print a session's transcript.

    Parameters
    ----------
    session
        Its id, from `nightloom list`.
    view
        `display` is what is still in the context, with a divider where it was compacted;
        `context` is the messages of the next request; `full` is everything.
    """
    log = SessionLog.load(open_store(), session)
    entries = VIEWS[view](log.entries)
    if as_json:
        packs = {"__all__": {"checkpoint": {"pack"}}}
        sys.stdout.buffer.write(to_json(entries, exclude=packs) + b"\n")
        return
    paint = _coloured if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else _plain
    if view == "context":
        _print_context(log, paint)
    else:
        _print_story(log, entries if view == "full" else _framed(log, entries), paint)


def _framed(log: SessionLog, entries: list[Entry]) -> list[Entry]:
    end = log.view(Progress).end
    return [log.start, *entries, *([end] if end else [])]


def _print_context(log: SessionLog, paint: Paint) -> None:
    from nightloom.wording.next_request import seen_by_model

    print(paint("The system prompt and the tools come first. The log does not hold them.\n", DIM))
    for passage in seen_by_model(log):
        print(_heading(passage, paint))
        parts = (passage.body, *passage.calls, *_images(passage))
        print(printable("\n".join(filter(None, parts))), end="\n\n")


def _print_story(log: SessionLog, entries: list[Entry], paint: Paint) -> None:
    illustrator = Illustrator()
    for passage in passages(log.entries, entries):
        # A result stays under its call.
        gap = "" if passage.entry.type in ("result", "start") else "\n"
        lines = (gap + _heading(passage, paint), *_story_lines(passage, illustrator, paint))
        print(f"\n{INDENT}".join(lines))


def _story_lines(passage: Passage, illustrator: Illustrator, paint: Paint) -> Iterator[str]:
    body, kind = passage.body.rstrip(), passage.entry.type
    if kind == "reply":
        body = "\n\n".join(piece for piece, _ in illustrator.pieces(body))
    for line in printable(body).splitlines():
        yield paint(line, DIM) if kind == "result" else line
    for call in passage.calls:
        for line in printable(call).splitlines():
            colour = None if call.startswith("$") else CHANGE_COLOURS.get(line[:1])
            yield paint(line, colour or BOLD)
    for image in _images(passage):
        yield paint(image, DIM)


def _heading(passage: Passage, paint: Paint) -> str:
    colour = RED if passage.is_failure else HEADING_COLOURS.get(passage.entry.type, DIM)
    title = one_line(passage.title, TITLE_CHARS)
    return f"{paint(f'── {title}', colour)} {paint(f'[{passage.entry.id}]', DIM)}"


def _images(passage: Passage) -> list[str]:
    return [f"[image, {image.width}×{image.height}]" for image in passage.images]


def _coloured(text: str, colour: str) -> str:
    return f"\x1b[{colour}m{text}\x1b[0m"


def _plain(text: str, _colour: str) -> str:
    return text
