"""Telling a cancelled run from one whose process is being taken away."""

import signal
from contextlib import suppress
from typing import cast

from prefect.client.orchestration import SyncPrefectClient
from prefect.context import FlowRunContext
from prefect.exceptions import TerminationSignal

from nightloom.errors import Signalled
from nightloom.stopping import StopSignal


def is_evicted(stop: StopSignal) -> bool:
    """Whether a signal stopped this deployed run, though nobody had cancelled it."""
    context = FlowRunContext.get()
    if not isinstance(stop.reason, Signalled) or not context or not context.flow_run:
        return False
    if not context.flow_run.deployment_id:
        return False
    with suppress(Exception):
        state = cast(SyncPrefectClient, context.client).read_flow_run(context.flow_run.id).state
        return not (state and (state.is_cancelling() or state.is_cancelled()))
    return True


def crash_if_evicted(stop: StopSignal) -> None:
    """Once the work is saved, give Prefect the signal back, so that the run is resumed."""
    if is_evicted(stop):
        raise TerminationSignal(signal.SIGTERM)
