"""`compact`."""

from nightloom.cli.options import AsJson
from nightloom.embedded import prefect_server
from nightloom.session.entries.context import Method
from nightloom.session.excerpts import printable
from nightloom.session.log import SessionLog
from nightloom.store import open_store


def compact(session: str, /, *, strategy: Method | None = None, as_json: AsJson = False) -> None:
    """Compact a session's context now, so that a resume starts from less.

    Parameters
    ----------
    session
        Its id, from `nightloom list`.
    strategy
        The default is the session's own. One that cannot be used gives way to context-full.
    """
    SessionLog.load(open_store(), session)  # An unknown id is refused before a server starts.
    with prefect_server() as server:
        from nightloom.flows.compact import compact_flow

        server.wait_until_ready()
        compaction = compact_flow(session, strategy)
    if as_json:
        print(compaction.model_dump_json(indent=2) if compaction else "null")
    elif compaction:
        print(printable(compaction.headline))
    else:
        print("Nothing to compact: all of the history is within compaction.keepRecentTokens.")
