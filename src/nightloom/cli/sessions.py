"""`list`, `diff` and `checkout`."""

import json
import sys
from pathlib import Path

from nightloom.agent.patches import current_patch
from nightloom.cli.options import AsJson
from nightloom.figures import dollars
from nightloom.session.excerpts import one_line
from nightloom.session.log import SessionLog
from nightloom.session.status import latest_statuses
from nightloom.store import open_store
from nightloom.wording.results import repo_name


def list_sessions(*, limit: int = 30, as_json: AsJson = False) -> None:
    """List the latest sessions, newest first.

    Parameters
    ----------
    limit
        How many. 0 lists all.
    """
    statuses = latest_statuses(open_store(), limit if limit > 0 else None)
    if as_json:
        print(json.dumps([s.model_dump(mode="json") | {"state": s.state} for s in statuses]))
        return
    if not statuses:
        print("No sessions yet. Try `nightloom demo`.", file=sys.stderr)
        return
    rows = [("SESSION", "STATE", "UPDATED", "TURNS", "COST", "REPOSITORY", "JOB")] + [
        (
            status.session,
            status.state,
            f"{status.at.astimezone():%Y-%m-%d %H:%M}",
            str(status.turns),
            dollars(status.cost_usd),
            one_line(repo_name(status.repo), 30),
            one_line(status.title, 50),
        )
        for status in statuses
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def diff(session: str, /) -> None:
    """Print a session's patch, ready for `git apply`.

    Parameters
    ----------
    session
        Its id, from `nightloom list`.
    """
    sys.stdout.buffer.write(current_patch(open_store(), session))


def checkout(session: str, folder: Path, /, *, turn: int | None = None) -> None:
    """Write a session's files, as of any turn, to a folder.

    Parameters
    ----------
    session
        Its id, from `nightloom list`.
    folder
        A new or empty folder.
    turn
        The files as this turn left them. The default is the last; 0 is before any change.
    """
    from nightloom.agent.replay import replayed

    with replayed(SessionLog.load(open_store(), session), turn) as workspace:
        workspace.export(folder)
    print(f"Wrote the files of {session} to {folder}", file=sys.stderr)
