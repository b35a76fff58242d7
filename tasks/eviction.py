"""Telling a cancelled run from one whose process is being taken away."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

import httpx
from prefect.exceptions import TerminationSignal

from nightloom.errors import Signalled
from nightloom.stopping import StopSignal
from nightloom.tasks.dashboard import current_run

# A worker names its run here, and the current flow may be a subflow of that one.
WORKERS_RUN = "PREFECT__FLOW_RUN_ID"


def is_evicted(stop: StopSignal) -> bool:
    """Whether a signal stopped this worker's run, though nobody had cancelled it."""
    deployed = os.environ.get(WORKERS_RUN)
    if not (deployed and isinstance(stop.reason, Signalled)):
        return False
    with suppress(httpx.HTTPError):
        state = current_run()[0].read_flow_run(UUID(deployed)).state
        return not (state and (state.is_cancelling() or state.is_cancelled()))
    return True


def crash_if_evicted(stop: StopSignal) -> None:
    """Once the work is saved, give Prefect the signal back, so that the run is resumed."""
    if is_evicted(stop):
        raise TerminationSignal(signal.SIGTERM)


@contextmanager
def sigterm_as_stop() -> Iterator[None]:
    """Prefect takes SIGTERM for a crash while a flow starts or ends, which suits only a worker."""
    try:
        yield
    except TerminationSignal:
        if WORKERS_RUN in os.environ:
            raise
        raise Signalled("Stopped by SIGTERM.") from None
