"""`gc`."""

from typing import Annotated

from cyclopts import Parameter, validators

from nightloom.figures import counted
from nightloom.fleet.upkeep import collect_runs
from nightloom.session.folders import remove_leftovers
from nightloom.session.upkeep import collect
from nightloom.store import open_store


def gc(
    *,
    days: Annotated[float, Parameter(validator=validators.Number(gte=0))] = 30,
    dry_run: bool = False,
) -> None:
    """Delete old sessions and runs, and the working folders of killed runs. Running sessions stay.

    Parameters
    ----------
    days
        Delete what has not been touched for this many days.
    dry_run
        Only say what would go.
    """
    sizes = []
    for session, size in collect(open_store(), days, dry_run=dry_run):
        print(session)
        sizes.append(size)
    sessions = counted(len(sizes), "session")
    for run, size in collect_runs(open_store(), days, dry_run=dry_run):
        print(run)
        sizes.append(size)
    if not dry_run:
        remove_leftovers()
    verb = "Would delete" if dry_run else "Deleted"
    print(f"{verb} {sessions}, {sum(sizes) / 1e6:,.1f} MB.")
