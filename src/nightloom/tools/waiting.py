"""Waiting for a tool that works in another thread."""

import threading
from concurrent.futures import Future
from typing import Any

from nightloom.stopping import StopSignal


def wait_for_any(futures: list[Future[Any]], seconds: float, stop: StopSignal) -> bool:
    """False if the time ran out. A stop is raised at once."""
    woken = threading.Event()
    for future in futures:
        future.add_done_callback(lambda _: woken.set())
    with stop.interrupting(woken.set):
        is_in_time = woken.wait(min(seconds, threading.TIMEOUT_MAX))
    stop.check()
    return is_in_time
