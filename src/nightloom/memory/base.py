"""The one interface to a memory backend, and what the backends share."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any, Literal

from nightloom.context.vocabulary import count_tokens
from nightloom.errors import BadInput, NightloomError
from nightloom.outcomes import Outcome
from nightloom.prompting import renderer
from nightloom.records import Json
from nightloom.session.entries.lifecycle import Base
from nightloom.session.log import SessionLog
from nightloom.session.progress import Progress
from nightloom.session.status import read_status
from nightloom.store import Store
from nightloom.tools.base import Tool

render = renderer("nightloom.memory")

Standing = Literal["worked", "unconfirmed", "failed"]


class MemoryFailure(NightloomError):
    """It degrades a session's memory, and never its outcome."""


class Memory(ABC):
    """One repository's memory."""

    name: str
    bank: str | None = None

    def __init__(self, store: Store, identity: str) -> None:
        self.store = store
        self.identity = identity
        self.project = project_name(identity)
        self.folder = f"memory/{self.project}"
        self._owed = f"{self.folder}/owed/{self.name}"

    @abstractmethod
    def recall(self, prompts: list[str]) -> str:
        """The text for the system prompt of a session with these prompts. It may be empty."""

    @abstractmethod
    def settle(self, log: SessionLog) -> None:
        """Store whatever an ended session still owes, and then release it. No model is asked."""

    @abstractmethod
    def catch_up(self) -> None:
        """Settle earlier sessions, at the start of a new one."""

    @abstractmethod
    def rebuild(self) -> None:
        """Settle earlier sessions because the user asks, or raise."""

    @abstractmethod
    def stats(self) -> Json: ...

    @abstractmethod
    def check(self) -> str:
        """Try the backend for real. Say what answered, or raise."""

    def tools(self) -> tuple[Tool[Any], ...]:
        return ()

    def clear(self) -> None:
        """Forget this repository, and no other."""
        self.store.delete([item.key for item in self.store.scan(self._owed)])

    def close(self) -> None:  # noqa: B027
        """Give up on whatever is under way."""

    def expect(self, session: str) -> None:
        """Leave a mark by which a later run finds this session, should it fail to settle."""
        self.store.write(f"{self._owed}/{session}", b"")

    def release(self, session: str) -> None:
        self.store.delete([f"{self._owed}/{session}"])

    def expected(self) -> list[str]:
        return [item.key.rpartition("/")[2] for item in self.store.scan(self._owed)]

    def debtors(self) -> Iterator[SessionLog]:
        """The sessions that have ended without settling, and that nobody is working on."""
        for session in self.expected():
            status = read_status(self.store, session)
            if status is None:
                self.release(session)
            elif not status.is_alive and (log := self._log_of(session)):
                with closing(log):
                    if log.view(Progress).end:
                        yield log

    def _log_of(self, session: str) -> SessionLog | None:
        """None when `gc` is deleting it, or its id has passed to another repository's session."""
        with suppress(BadInput):
            log = SessionLog.load(self.store, session)
            if (base := log.latest(Base)) and base.identity == self.identity:
                return log
        return None


def project_name(identity: str) -> str:
    """Readable, fit for a key, bank or tag, and different for acme/web and other/web."""
    name = re.sub(r"[^a-z0-9]+", "-", identity.rpartition("/")[2].lower())[:40].strip("-")
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:10]
    return f"{name or 'repository'}-{digest}"


def session_name(log: SessionLog) -> str:
    """An id can be used again after `gc`, or in another store. Its start tells them apart."""
    return f"{log.session}@{log.start.at:%Y%m%dT%H%M%S%f}"


def standing_of(outcome: Outcome) -> Standing:
    if outcome is Outcome.VERIFIED:
        return "worked"
    return "failed" if outcome.exit_code == 1 else "unconfirmed"


def leading_lines(text: str, tokens: int) -> str:
    """As many whole lines as fit."""
    kept = []
    for line in text.split("\n"):
        if (tokens := tokens - count_tokens(f"{line}\n")) < 0:
            break
        kept.append(line)
    return "\n".join(kept).strip()
