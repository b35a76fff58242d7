"""`report`: a session or a run, as one HTML page."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nightloom.errors import BadInput
from nightloom.fleet.record import run_result
from nightloom.home import home_folder
from nightloom.reports.pages import fleet_page, session_page
from nightloom.session.log import SessionLog
from nightloom.store import open_store


def report(
    session_or_run: str,
    /,
    *,
    output: Annotated[str | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
) -> None:
    """Write one self-contained HTML page, and print its path.

    Parameters
    ----------
    session_or_run
        A session's id, from `nightloom list`, or that of a run over several repositories.
    output
        The file to write, or - for stdout. The default is in `reports` in Nightloom's home.
    """
    store = open_store()
    fleet = run_result(store, session_or_run)
    page = (
        fleet_page(store, fleet) if fleet else session_page(SessionLog.load(store, session_or_run))
    )
    data = page.encode(errors="replace")
    if output == "-":
        sys.stdout.buffer.write(data)
        return
    in_home = home_folder() / "reports" / f"{session_or_run}.html"
    path = Path(output).expanduser() if output else in_home
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not output:
            path.touch(0o600)  # As private as the store that it comes from.
        path.write_bytes(data)
    except OSError as error:
        raise BadInput(f"Cannot write {path} ({error.strerror}): give --output a file.") from error
    print(path.absolute())
