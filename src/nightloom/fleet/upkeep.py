"""Deleting the records of old runs."""

import time
from collections.abc import Iterator
from pathlib import PurePosixPath

from nightloom.fleet.keys import RUNS, RunKeys
from nightloom.fleet.record import find_run
from nightloom.session.keys import STATUSES, SessionKeys
from nightloom.session.upkeep import SECONDS_A_DAY
from nightloom.store import Store
from nightloom.store.base import StoredObject


def collect_runs(store: Store, days: float, *, dry_run: bool = False) -> Iterator[tuple[str, int]]:
    """Delete the runs untouched for `days` whose sessions are gone, yielding id and size."""
    cutoff = time.time() - days * SECONDS_A_DAY
    # After a real collection, any session that is left was kept for a reason.
    kept = {item.key for item in store.scan(STATUSES) if item.modified >= cutoff or not dry_run}
    by_run: dict[str, list[StoredObject]] = {}
    for item in store.scan(RUNS):
        by_run.setdefault(PurePosixPath(item.key).parts[1], []).append(item)
    for run, objects in by_run.items():
        if any(item.modified >= cutoff for item in objects):
            continue
        record = find_run(store, run)
        if record and any(SessionKeys(each.session).status in kept for each in record.members):
            continue
        if not dry_run:
            store.delete([RunKeys(run).record])
            store.delete(item.key for item in objects)
        yield run, sum(item.size for item in objects)
