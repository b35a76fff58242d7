"""Becoming a session's one writer, and letting go of it."""

import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nightloom.agent.beginning import attach_files
from nightloom.agent.heartbeat import heartbeat
from nightloom.agent.session import Session
from nightloom.agent.steering import require_usable_after, steer
from nightloom.errors import BadInput, LostSession
from nightloom.session.entries.lifecycle import COLLECTOR, Claim, Steer
from nightloom.session.log import SessionLog
from nightloom.session.progress import Progress
from nightloom.session.status import is_recent, read_status
from nightloom.store import require_exclusive_creation

POLL_SECONDS = 1


@contextmanager
def claimed(session: Session, change: Steer | None = None, *, take_over: bool) -> Iterator[None]:
    """Without `take_over`, wait for whoever is working on the session to finish or fall silent.

    A finished session is left unclaimed, unless `change` gives it more to do.
    """
    with session.resources:
        session.resources.callback(session.log.close)
        session.is_claimed = _claim(session, change, take_over)
        if session.is_claimed:
            session.resources.enter_context(heartbeat(session))
            if change:
                steer(session, change)
            attach_files(session.log, session.job)
        yield


def _claim(session: Session, change: Steer | None, take_over: bool) -> bool:
    log = session.log
    if log.view(Progress).is_finished and not change:
        return False
    require_usable_after(session, change)
    require_exclusive_creation(log.store)
    while change or not log.view(Progress).is_finished:
        if (claim := log.latest(Claim)) and claim.writer == COLLECTOR:
            raise _deleted(log)
        if take_over or not is_in_use(log):
            with suppress(LostSession):
                log.append(Claim(writer=uuid.uuid4().hex, host=socket.gethostname()))
                if log.store.read(log.keys.entry(1)) is None:
                    log.store.delete([log.keys.entry(len(log.entries))])
                    raise _deleted(log)
                session.reload_settings()
                return True
        else:
            session.activity = "waiting for another process to finish or fall silent"
            session.stop.sleep(POLL_SECONDS)
        log.catch_up()
    return False


def _deleted(log: SessionLog) -> BadInput:
    return BadInput(f"`nightloom gc` has deleted session {log.session}: start a new one.")


def is_in_use(log: SessionLog) -> bool:
    status, claim = read_status(log.store, log.session), log.latest(Claim)
    if claim and not (status and status.at > claim.at):
        return is_recent(claim.at)
    return bool(status and status.is_alive)
