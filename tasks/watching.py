"""What ties a session to its flow run: lines out, cancellation in, and the closing state."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

from prefect import State, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import FlowRunContext
from prefect.exceptions import MissingContextError
from prefect.states import Cancelled, Completed, Failed

from nightloom import errors
from nightloom.agent.session import Session
from nightloom.outcomes import Outcome
from nightloom.stopping import StopSignal

CANCEL_POLL_SECONDS = 5


@contextmanager
def watched(session: Session) -> Iterator[None]:
    flow_logger = get_run_logger()

    def log_line(line: str) -> None:
        try:
            get_run_logger().info("%s", line)
        except MissingContextError:
            flow_logger.info("%s", line)

    session.listeners.append(log_line)
    try:
        with stopped_by_prefect(session.stop):
            yield
    finally:
        session.listeners.remove(log_line)


@contextmanager
def stopped_by_prefect(stop: StopSignal) -> Iterator[None]:
    """Without a worker, nothing tells a process that its run was cancelled, so it asks."""
    context, done = FlowRunContext.get(), threading.Event()
    assert context and context.flow_run
    client, run_id = cast(SyncPrefectClient, context.client), context.flow_run.id

    def poll() -> None:
        while not done.wait(CANCEL_POLL_SECONDS):
            with suppress(Exception):  # The work goes on while the server is away.
                state = client.read_flow_run(run_id).state
                if state and (state.is_cancelling() or state.is_cancelled()):
                    stop.stop(errors.Cancelled("Cancelled on the dashboard."))

    threading.Thread(target=poll, name="cancellation", daemon=True).start()
    try:
        with stop.on_termination():
            yield
    finally:
        done.set()


def closing_state(outcome: Outcome, message: str, result: Any) -> State[Any]:
    """Named for the outcome, and of the type that its exit code implies."""
    if outcome is Outcome.CANCELLED:
        return Cancelled(message=message, data=result)
    state = Failed if outcome.exit_code else Completed
    return state(name=outcome.title().replace("-", ""), message=message, data=result)
