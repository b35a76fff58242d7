"""`show`: a session's transcript."""

import sys
from typing import Literal

from pydantic_core import to_json

from nightloom.cli.options import AsJson
from nightloom.session.excerpts import printable
from nightloom.session.log import SessionLog
from nightloom.session.transcript import passages
from nightloom.session.views import context_view, display_view, full_view
from nightloom.store import open_store

VIEWS = {"display": display_view, "context": context_view, "full": full_view}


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
        `context` is the order the model sees; `full` is everything.
    """
    log = SessionLog.load(open_store(), session)
    entries = VIEWS[view](log.entries)
    if as_json:
        packs = {"__all__": {"checkpoint": {"pack"}}}
        sys.stdout.buffer.write(to_json(entries, exclude=packs) + b"\n")
        return
    heading = "\x1b[1;36m{}\x1b[0m" if sys.stdout.isatty() else "{}"
    for passage in passages(log.entries, entries):
        print(heading.format(printable(f"── {passage.entry.id} · {passage.title}")))
        if passage.body:
            print(printable(passage.body.rstrip()), end="\n\n")
