"""Telling a cancelled run from one whose process is being taken away."""

import signal
from contextlib import suppress

import httpx
from prefect.exceptions import TerminationSignal

from nightloom.errors import Signalled
from nightloom.stopping import StopSignal
from nightloom.tasks.dashboard import current_run


def is_evicted(stop: StopSignal) -> bool:
    """Whether a signal stopped this deployed run, though nobody had cancelled it."""
    client, run = current_run()
    if not (isinstance(stop.reason, Signalled) and run.deployment_id):
        return False
    with suppress(httpx.HTTPError):
        state = client.read_flow_run(run.id).state
        return not (state and (state.is_cancelling() or state.is_cancelled()))
    return True


def crash_if_evicted(stop: StopSignal) -> None:
    """Once the work is saved, give Prefect the signal back, so that the run is resumed."""
    if is_evicted(stop):
        raise TerminationSignal(signal.SIGTERM)
