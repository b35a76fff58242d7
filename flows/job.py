"""The Python API: a job in, a result out, alone or inside a flow of the caller's."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from prefect.context import FlowRunContext
from prefect.settings import get_current_settings

from nightloom.agent.beginning import begin_session
from nightloom.agent.session import Session
from nightloom.agent.steering import change_from
from nightloom.config.document import Document
from nightloom.config.job import Job
from nightloom.config.loading import home_config, job_from, settings_of
from nightloom.embedded import prefect_server
from nightloom.errors import BadInput, NightloomError
from nightloom.fleet.coordinator import Coordinator
from nightloom.fleet.jobs import opened_job
from nightloom.fleet.record import FleetResult
from nightloom.fleet.repositories import is_fleet
from nightloom.fleet.rounds import begin_run, new_run_name
from nightloom.flows.driving import run_here
from nightloom.flows.fleet import run_prepared
from nightloom.secrets import Secrets
from nightloom.session.log import SessionLog
from nightloom.session.result import Result
from nightloom.stopping import StopSignal
from nightloom.store import open_store
from nightloom.tasks.watching import stopped_by_prefect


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
            with_prefect(),
            opened_job(store, record.job, *layers) as opened,
            _stopped_with_caller() as stop,
        ):
            return run_prepared(Coordinator(store, record, opened, stop))
    except NightloomError as error:
        return FleetResult(run=run, name=job.name, outcome=error.outcome, message=_masked(error))


class _SharedServer:
    """Prefect's settings belong to the process, so threads share one use of the embedded server."""

    def __init__(self) -> None:
        self._lock, self._stack, self._users = threading.Lock(), ExitStack(), 0

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self._lock:
            if not self._users and not FlowRunContext.get() and not get_current_settings().api.url:
                with ExitStack() as starting:
                    starting.enter_context(prefect_server()).wait_until_ready()
                    self._stack = starting.pop_all()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._stack.close()


_server = _SharedServer()


@contextmanager
def with_prefect() -> Iterator[None]:
    """Flows in this block use the configured Prefect server, or else Nightloom's embedded one."""
    with _server.in_use():
        yield


def _carry_on(session: Session, request: Document, say: str | None = None) -> Result:
    change = change_from(session, request, say=say)
    with with_prefect(), _stopped_with_caller() as stop:
        return run_here(stop, session, change)


@contextmanager
def _stopped_with_caller() -> Iterator[StopSignal]:
    """Cancelling the caller's flow run stops the work too."""
    stop = StopSignal()
    with stopped_by_prefect(stop) if FlowRunContext.get() else stop.on_termination():
        yield stop


def _masked(error: NightloomError) -> str:
    return Secrets.from_environment().mask(str(error))
