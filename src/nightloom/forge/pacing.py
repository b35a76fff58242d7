"""At most so many pull requests in any hour, across all processes that share a store.

Each takes the next numbered slot, and creating that slot's key is the lock.
"""

import time
from collections.abc import Callable

from nightloom.store import Store

PACING = "pacing"
WINDOW_SECONDS = 3600.0


def take_slot(store: Store, job: str, per_hour: int, wait: Callable[[float], None]) -> bool:
    """Wait for a free slot and take it. The answer is whether there was a wait."""
    folder, waited = f"{PACING}/{job}", False
    while True:
        taken = {int(slot.key.rpartition("/")[2]): slot for slot in store.scan(folder)}
        number, opened = max(taken, default=0) + 1, time.time() - WINDOW_SECONDS
        if (oldest := taken.get(number - per_hour)) and oldest.modified > opened:
            wait(oldest.modified - opened)
            waited = True
        elif store.create(f"{folder}/{number:010}", b""):
            store.delete([slot.key for slot in taken.values() if slot.modified < opened])
            return waited
