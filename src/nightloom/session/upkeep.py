"""Deleting old sessions while others run."""

import socket
import time
from collections.abc import Iterator

from nightloom.session import codec
from nightloom.session.entries.lifecycle import COLLECTOR, Claim
from nightloom.session.keys import STATUSES, SessionKeys, number_in
from nightloom.session.reading import read_entry
from nightloom.session.status import read_statuses
from nightloom.store import Store

SECONDS_A_DAY = 86_400


def collect(store: Store, days: float, *, dry_run: bool = False) -> Iterator[tuple[str, int]]:
    """Delete the sessions untouched for `days`, yielding the id and size of each."""
    cutoff = time.time() - days * SECONDS_A_DAY
    old = [status.key for status in store.scan(STATUSES) if status.modified < cutoff]
    for status in read_statuses(store, old):
        keys = SessionKeys(status.session)
        objects = store.scan(keys.folder)
        entries = [item for item in objects if item.key.startswith(f"{keys.entries}/")]
        last = number_in(entries[-1].key) if entries else 0
        is_recent = entries and entries[-1].modified >= cutoff
        if status.is_alive or (is_recent and not _is_fence(store, keys, last)):
            continue
        if dry_run or _delete(store, keys, last, [item.key for item in objects]):
            yield status.session, sum(item.size for item in objects)


def _delete(store: Store, keys: SessionKeys, last: int, doomed: list[str]) -> bool:
    """Claim the session like any writer. If a resume appends first, the session stays."""
    fence = Claim(id=last + 1, writer=COLLECTOR, host=socket.gethostname())
    if not store.create(keys.entry(fence.id), codec.encode(fence)):
        return False
    # The name stays taken, and the fence stands, until all else is gone.
    store.delete(key for key in doomed if key != keys.entry(1))
    for key in (keys.entry(1), keys.entry(fence.id), keys.status):
        store.delete([key])
    return True


def _is_fence(store: Store, keys: SessionKeys, number: int) -> bool:
    """Whether an earlier collection claimed the session with this entry, and died."""
    entry = read_entry(store, keys, number)
    return isinstance(entry, Claim) and entry.writer == COLLECTOR
