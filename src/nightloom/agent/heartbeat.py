"""A thread beside each session: it shows that the writer lives, and notices reasons to stop."""

import gzip
import itertools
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
# So that a killed process leaves recent ones too.
BEATS_PER_RAW_EVENTS = 6


@contextmanager
def heartbeat(session: Session) -> Iterator[None]:
    log, released = session.log, threading.Event()
    began = time.monotonic() - session.spend.seconds

    def seconds_left() -> float:
        return began + session.job.limits.minutes * 60 - time.monotonic()

    def beat() -> None:
        for number in itertools.count(1):
            if released.wait(seconds_left() if 0 < seconds_left() < BEAT_SECONDS else BEAT_SECONDS):
                return
            if seconds_left() <= 0 and not session.is_publishing:
                session.stop.stop(out_of_time(session.job.limits))
            # A store that stays down stops the session at its next append.
            with suppress(StoreError):
                _beat(session, with_raw_events=number % BEATS_PER_RAW_EVENTS == 0)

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
                _store_raw_events(session)
                write_status(log, is_claimed=False)


def _beat(session: Session, *, with_raw_events: bool) -> None:
    log = session.log
    try:
        log.require_ownership()
    except LostSession as lost:
        session.stop.stop(lost)
        return
    write_status(log, is_claimed=True)
    if with_raw_events:
        _store_raw_events(session)
    for key, letter in waiting_letters(log.store, session.id).items():
        if letter.stop:
            session.stop.stop(Cancelled(letter.stop))
            log.store.delete([key])


def _store_raw_events(session: Session) -> None:
    if events := session.raw_events.export(session.secrets.mask):
        data = gzip.compress(events.encode(errors="replace"), 3)
        session.log.store.write(session.log.keys.raw_events, data)
