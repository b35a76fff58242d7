"""The Python API: a job in, a result out, alone or inside a flow of the caller's.

Prefect is imported only once its server has been started, so that the two overlap.
"""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from nightloom.agent.beginning import begin_session
from nightloom.agent.session import Session
from nightloom.agent.steering import change_from
from nightloom.config.document import Document
from nightloom.config.job import Job
from nightloom.config.loading import home_config, job_from, settings_of
from nightloom.embedded.program import is_in_flow, server_of_program
from nightloom.errors import BadInput, NightloomError
from nightloom.fleet.coordinator import Coordinator
from nightloom.fleet.jobs import opened_job
from nightloom.fleet.record import FleetResult
from nightloom.fleet.repositories import is_fleet
from nightloom.fleet.rounds import begin_run, new_run_name
from nightloom.flows.driving import run_here
from nightloom.secrets import Secrets
from nightloom.session.log import SessionLog
from nightloom.session.result import Result
from nightloom.stopping import StopSignal
from nightloom.store import open_store


def run_job(job: Job, *, session: str | None = None, in_place: bool = False) -> Result:
    """Do a job on one repository. A `session` that exists already is resumed."""
    try:
        config, request = home_config(), settings_of(job)
        if is_fleet(whole := job_from([config, request])):
            raise BadInput("This job is for several repositories: call `run_fleet`.")
        log = begin_session(open_store(), whole, session=session, in_place=in_place)
        return _carry_on(Session(log, config, request), request)
    except NightloomError as error:
        return Result(outcome=error.outcome, message=_masked(error))


def resume_session(session: str, *, say: str | None = None, changes: Job | None = None) -> Result:
    """Carry on a session. Whatever is set on `changes` replaces its settings."""
    try:
        request = settings_of(changes or Job())
        log = SessionLog.load(open_store(), session)
        return _carry_on(Session(log, home_config(), request), request, say)
    except NightloomError as error:
        return Result(outcome=error.outcome, message=_masked(error))


def run_fleet(job: Job, *, run: str | None = None) -> FleetResult:
    """Do a job on each of its repositories. A `run` that exists already is resumed."""
    run = run or new_run_name(job)
    try:
        store, layers = open_store(), [home_config(), settings_of(job)]
        record = begin_run(store, job_from(layers), run)
        with (
            _as_part_of_caller(stop := StopSignal()) as wait_for_server,
            opened_job(store, record.job, *layers) as opened,
        ):
            from nightloom.flows.fleet import run_prepared

            wait_for_server()
            return run_prepared(Coordinator(store, record, opened, stop))
    except NightloomError as error:
        return FleetResult(run=run, name=job.name, outcome=error.outcome, message=_masked(error))


@contextmanager
def with_prefect() -> Iterator[None]:
    """Flows in this block use the configured Prefect server, or else Nightloom's embedded one."""
    with server_of_program() as wait_for_server:
        wait_for_server()
        yield


def _carry_on(session: Session, request: Document, say: str | None = None) -> Result:
    change = change_from(session, request, say=say)
    with _as_part_of_caller(session.stop) as wait_for_server:
        return run_here(session.stop, session, change, wait_for_server)


@contextmanager
def _as_part_of_caller(stop: StopSignal) -> Iterator[Callable[[], None]]:
    """What ends the caller stops the work. A signal reaches the caller once the work is saved."""
    try:
        with server_of_program() as wait_for_server, _stopped_with_caller(stop):
            yield wait_for_server
    finally:
        if stop.received:
            signal.raise_signal(stop.received)


def _stopped_with_caller(stop: StopSignal) -> AbstractContextManager[None]:
    if not is_in_flow():
        return stop.on_termination()
    from nightloom.tasks.watching import stopped_by_prefect

    return stopped_by_prefect(stop)


def _masked(error: NightloomError) -> str:
    return Secrets.from_environment().mask(str(error))
