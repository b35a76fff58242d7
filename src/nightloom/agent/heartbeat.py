"""A thread beside each session: it shows that the writer lives, and notices reasons to stop."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nightloom.agent.limits import out_of_time
from nightloom.agent.session import Session
from nightloom.errors import Cancelled, LostSession, StoreError
from nightloom.session.inbox import waiting_letters
from nightloom.session.status import write_status

BEAT_SECONDS = 5


@contextmanager
def heartbeat(session: Session) -> Iterator[None]:
    log, released = session.log, threading.Event()
    began = time.monotonic() - session.spend.seconds

    def seconds_left() -> float:
        return began + session.job.limits.minutes * 60 - time.monotonic()

    def beat() -> None:
        while not released.wait(min(BEAT_SECONDS, max(seconds_left(), 0.2))):
            if seconds_left() <= 0:
                session.stop.stop(out_of_time(session.job.limits))
            # A store that stays down stops the session at its next append.
            with suppress(StoreError):
                _beat(session)

    write_status(log, is_claimed=True)
    thread = threading.Thread(target=beat, name=f"heartbeat {session.id}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        released.set()
        if log.is_writable:
            thread.join()
            with suppress(StoreError, LostSession):
                log.require_ownership()
                write_status(log, is_claimed=False)


def _beat(session: Session) -> None:
    log = session.log
    try:
        log.require_ownership()
    except LostSession as lost:
        session.stop.stop(lost)
        return
    write_status(log, is_claimed=True)
    for key, letter in waiting_letters(log.store, session.id).items():
        if letter.stop:
            session.stop.stop(Cancelled(letter.stop))
            log.store.delete([key])
