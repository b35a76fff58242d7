"""`debug sse`."""

import sys

from cyclopts import App

from nightloom.errors import BadInput
from nightloom.session.keys import SessionKeys
from nightloom.session.log import SessionLog
from nightloom.session.reading import read_zipped
from nightloom.store import open_store

app = App(name="debug", help="Print what a provider really sent.")


@app.command
def sse(session: str, /) -> None:
    """Print the raw events of a session's latest attempt, whatever its outcome.

    Parameters
    ----------
    session
        Its id, from `nightloom list`.
    """
    store = open_store()
    events = read_zipped(store, SessionKeys(session).raw_events)
    if events is None:
        SessionLog.load(store, session)  # Refuses an unknown id.
        raise BadInput(f"Session {session} has no raw events: no model has answered it yet.")
    sys.stdout.buffer.write(events)
