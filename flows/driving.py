"""Seeing one session through in this process: for a command, the Python API and a fleet alike."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from nightloom.agent.checkout import prepare_checkout
from nightloom.agent.claiming import claimed
from nightloom.agent.ending import end_after
from nightloom.agent.session import Session
from nightloom.errors import NightloomError
from nightloom.providers.connection import ssl_context
from nightloom.session.entries.lifecycle import Steer
from nightloom.session.progress import Progress
from nightloom.session.result import Result
from nightloom.stopping import StopSignal


def run_here(
    stop: StopSignal,
    session: Session,
    change: Steer | None,
    wait_for_server: Callable[[], object] = lambda: None,
) -> Result:
    with stop.passed_on_to(session.stop), claimed(session, change, take_over=True):
        if not session.log.view(Progress).is_finished:
            _run_flow(session, wait_for_server)
        elif session.result().memory:
            from nightloom.agent.remembering import settle_finished

            settle_finished(session)
    return session.result()


def _run_flow(session: Session, wait_for_server: Callable[[], object]) -> None:
    """The checkout is prepared while Prefect is imported and its server boots."""
    with ThreadPoolExecutor(1, "prepare") as ahead:
        session.preparing = ahead.submit(prepare_checkout, session)
        ahead.submit(ssl_context)  # Any fault in the certificates shows again at the first request.
        try:
            from nightloom.flows.session import run_claimed
            from nightloom.tasks.eviction import sigterm_as_stop
            from nightloom.tasks.fleet import own_subflow

            wait_for_server()
            with own_subflow(), sigterm_as_stop():
                run_claimed(session)
        except Exception as error:
            # Prefect failed. A session that reached its end all the same keeps that end.
            session.stop.stop(error if isinstance(error, NightloomError) else NightloomError(error))
            ahead.shutdown()
            end_after(session, error)
