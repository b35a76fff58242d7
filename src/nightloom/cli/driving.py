"""Running one session in this process, in front of a terminal."""

from collections.abc import Sequence

from nightloom.agent.beginning import begin_session
from nightloom.agent.session import Session
from nightloom.agent.steering import change_from
from nightloom.cli.live import live_progress
from nightloom.cli.terminal import print_result
from nightloom.config.document import Document
from nightloom.config.loading import job_from
from nightloom.embedded import PrefectServer
from nightloom.errors import BadInput
from nightloom.fleet.keys import RunKeys
from nightloom.fleet.repositories import is_fleet
from nightloom.flows.driving import run_here
from nightloom.providers.catalogue import Catalogue
from nightloom.session.log import SessionLog
from nightloom.session.status import read_status
from nightloom.stopping import StopSignal
from nightloom.store import open_store


def drive_job(
    server: PrefectServer,
    config: Document,
    requests: list[Document],
    *,
    context_window: int | None = None,
    session: str | None = None,
    in_place: bool = False,
    as_json: bool,
) -> int:
    if context_window is not None:
        name = Catalogue(job_from([config, *requests])).default_name()
        window = {"models": {name: {"contextWindow": context_window}}}
        requests = [*requests, Document("--context-window", window)]
    job = job_from([config, *requests])
    if is_fleet(job):
        from nightloom.cli.fleet import drive_fleet

        layers = [config, *requests]
        return drive_fleet(server, layers, run=session, in_place=in_place, as_json=as_json)
    log = begin_session(open_store(), job, session=session, in_place=in_place)
    return _drive(server, config, log, requests, None, as_json)


def drive_stored(
    server: PrefectServer,
    config: Document,
    session: str,
    requests: Sequence[Document],
    *,
    say: str | None,
    as_json: bool,
) -> int:
    store = open_store()
    if not read_status(store, session) and store.read(RunKeys(session).record):
        raise BadInput(f"{session} is a run of several sessions: use `nightloom retry {session}`.")
    log = SessionLog.load(store, session)
    return _drive(server, config, log, requests, say, as_json)


def _drive(
    server: PrefectServer,
    config: Document,
    log: SessionLog,
    requests: Sequence[Document],
    say: str | None,
    as_json: bool,
) -> int:
    session = Session(log, config, *requests)
    change = change_from(session, *requests, say=say)
    with (stop := StopSignal()).on_termination(), live_progress(session):
        result = run_here(stop, session, change, server.wait_until_ready)
    print_result(result, log, as_json=as_json)
    return result.exit_code
