"""What ties a session to its flow run: lines out, cancellation in, and the closing state."""

import logging
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from prefect import State, get_run_logger
from prefect.context import TagsContext
from prefect.exceptions import MissingContextError
from prefect.states import Cancelled, Completed, Failed

from nightloom import errors
from nightloom.agent.session import Session
from nightloom.outcomes import Outcome
from nightloom.stopping import StopSignal
from nightloom.tasks.dashboard import current_run
from nightloom.tasks.events import context_announcer

CANCEL_POLL_SECONDS = 5


_mask: ContextVar[Callable[[str], str] | None] = ContextVar("mask", default=None)


@contextmanager
def watched(session: Session) -> Iterator[None]:
    flow_logger, announce = get_run_logger(), context_announcer(session)

    def log_line(line: str) -> None:
        try:
            get_run_logger().info("%s", line)
        except MissingContextError:
            flow_logger.info("%s", line)
        announce()

    session.listeners.append(log_line)
    try:
        with quiet_tasks(lambda text: session.secrets.mask(text)), stopped_by_prefect(session.stop):
            yield
    finally:
        session.listeners.remove(log_line)


@contextmanager
def quiet_tasks(mask: Callable[[str], str]) -> Iterator[None]:
    """Tasks in the block log only what a reader needs, and have no tags.

    Prefect asks the server about concurrency limits before each task that has a tag.
    """
    logging.getLogger("prefect.task_runs").addFilter(_is_worth_reading)
    token = _mask.set(mask)
    try:
        with TagsContext(current_tags=set()):
            yield
    finally:
        _mask.reset(token)


def _is_worth_reading(record: logging.LogRecord) -> bool:
    mask = _mask.get()
    if mask is None:
        return True
    error = record.exc_info[1] if record.exc_info else None
    if error is None:
        # A task's state is on its row, and whoever asks for a retry has said why.
        return not str(record.msg).startswith(("Finished in state", "Task run failed with"))
    is_expected = isinstance(error, errors.NightloomError)
    record.msg = mask(str(error) if is_expected else "".join(traceback.format_exception(error)))
    record.args = record.exc_info = None
    return True


@contextmanager
def stopped_by_prefect(stop: StopSignal) -> Iterator[None]:
    """Without a worker, nothing tells a process that its run was cancelled, so it asks."""
    (client, run), done = current_run(), threading.Event()

    def poll() -> None:
        while not done.wait(CANCEL_POLL_SECONDS):
            with suppress(Exception):  # The work goes on while the server is away.
                state = client.read_flow_run(run.id).state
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
        return Cancelled(message=message)
    name = outcome.title().replace("-", "")
    if outcome.exit_code:
        # Prefect takes a failed state's data for an exception.
        return Failed(name=name, message=message)
    return Completed(name=name, message=message, data=result)
