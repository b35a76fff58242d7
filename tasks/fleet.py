"""Flow runs that another starts: a subflow in this process, or a deployment's run on a worker."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, cast
from uuid import UUID

import httpx
from prefect import State, get_client
from prefect.client.schemas import FlowRun
from prefect.context import FlowRunContext
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Cancelling

from nightloom.agent.claiming import claimed
from nightloom.agent.session import Session
from nightloom.errors import BadInput, NightloomError
from nightloom.fleet.record import RunRecord
from nightloom.outcomes import Outcome
from nightloom.session.entries.lifecycle import Steer
from nightloom.session.progress import Progress
from nightloom.session.result import Result, result_of
from nightloom.stopping import StopSignal
from nightloom.tasks.eviction import is_evicted

# A run is asked about less often the more there are, to spare the server.
POLL_SECONDS, SLOWEST_POLL_SECONDS = 0.25, 2
MOST_RESUMES = 3
# How long the automation gets to reschedule a crashed run, and a worker to end a cancelled one.
RESUME_SECONDS, CANCEL_SECONDS = 60, 20


@contextmanager
def own_subflow() -> Iterator[None]:
    """Prefect tells subflows apart by counting them, which mixes up threads and retries."""
    context = FlowRunContext.get()
    with context.model_copy(update={"detached": True}) if context else nullcontext():
        yield


def run_on_worker(
    record: RunRecord, stop: StopSignal, session: Session, change: Steer | None
) -> Result | None:
    """Start the session's deployment run, or find the one that an earlier attempt started."""
    log = session.log
    if change:
        with claimed(session, change, take_over=False):
            pass
    if log.view(Progress).is_finished:
        return session.result()
    key = f"{session.id}/{record.at.timestamp()}/{record.round.number}"
    deployment = f"nightloom-session/{record.deployment}"
    flow_run = start_deployment(deployment, {"session": session.id}, key, name=session.id)
    state = wait_for_end(flow_run.id, stop, among=len(record.round.sessions))
    if state is None:
        if is_evicted(stop):
            return None
        state = cancel(flow_run.id, str(stop.reason))
    log.catch_up()
    return result_of(log, None if log.view(Progress).is_finished else outcome_of(state))


def start_deployment(
    deployment: str, parameters: dict[str, Any], key: str | None, name: str | None = None
) -> FlowRun:
    try:
        with own_subflow():
            flow_run = run_deployment(
                deployment,
                parameters=parameters,
                flow_run_name=name,
                idempotency_key=key,
                timeout=0,
            )
    except ObjectNotFound:
        raise BadInput(f"There is no deployment {deployment}: run `nightloom deploy`.") from None
    return cast(FlowRun, flow_run)


def wait_for_end(flow_run: UUID, stop: StopSignal, among: int = 1) -> State | None:
    """The state that a run ends in, after any resumes. None if `stop` comes first."""
    resumed_by = None
    with get_client(sync_client=True) as client:
        while not stop.reason:
            try:
                run = client.read_flow_run(flow_run)
            except ObjectNotFound:
                return Cancelled(message="Its flow run was deleted.")
            except httpx.HTTPError:  # The run goes on while the server is away.
                run = None
            if run and run.state and run.state.is_crashed() and run.run_count <= MOST_RESUMES:
                resumed_by = resumed_by or time.monotonic() + RESUME_SECONDS
                if time.monotonic() > resumed_by:
                    return run.state
            elif run and run.state and run.state.is_final():
                return run.state
            else:
                resumed_by = None
            with suppress(NightloomError):
                stop.sleep(min(POLL_SECONDS * among, SLOWEST_POLL_SECONDS))
    return None


def cancel(flow_run: UUID, reason: str) -> State:
    deadline = time.monotonic() + CANCEL_SECONDS
    with suppress(httpx.HTTPError, ObjectNotFound), get_client(sync_client=True) as client:
        client.set_flow_run_state(flow_run, Cancelling(message=reason))
        while time.monotonic() < deadline:
            if (state := client.read_flow_run(flow_run).state) and state.is_final():
                break
            time.sleep(SLOWEST_POLL_SECONDS / 4)
    return Cancelled(message=reason)


def outcome_of(state: State) -> tuple[Outcome, str]:
    """What a flow run's closing state says."""
    named = {outcome.replace("-", ""): outcome for outcome in Outcome}
    message = state.message or f"The flow run ended as {state.name}."
    if state.is_crashed():
        message = f"The flow run crashed, and was not resumed again: {message}"
    return named.get((state.name or "").lower(), Outcome.ERROR), message
