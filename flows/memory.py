"""When each memory backend recalls and retains, and the flow that consolidates local memory."""

import contextvars
from bisect import bisect_right
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

from prefect import flow

from nightloom.agent.remembering import degrading, digest, memory_of, take_notes
from nightloom.agent.session import Session
from nightloom.config.job import Job
from nightloom.errors import NightloomError
from nightloom.memory.hindsight.backend import HindsightMemory
from nightloom.memory.hindsight.retains import Attempts
from nightloom.memory.lessons import is_instructive, overflow
from nightloom.memory.local import LocalMemory
from nightloom.memory.questions import digestible
from nightloom.outcomes import Outcome
from nightloom.session.entries.lifecycle import End
from nightloom.session.entries.memory import MemoryStep, MemorySwitch
from nightloom.session.progress import Progress
from nightloom.session.remembered import Remembered
from nightloom.store import open_store
from nightloom.tasks.memory import recall, retain, summarise
from nightloom.tasks.options import retried

SECONDS_WHEN_CANCELLED = 1


@flow(
    name="nightloom-consolidate-memory",
    flow_run_name="memory of {repository}",
    persist_result=False,
    retries=0,
)
def consolidate_flow(repository: str, tokens: int, store: str | None = None) -> None:
    """Write a repository's pages from its lessons. `repository` is as in `github.com/acme/web`."""
    LocalMemory(open_store(store), repository, tokens).consolidate()


class _Local:
    def __init__(self, session: Session, memory: LocalMemory) -> None:
        self.session, self.memory = session, memory

    def begin(self) -> None:
        with degrading(self.session, "consolidate"):
            for log in self.memory.debtors():
                self.memory.settle(log)
        if self.session.log.view(Remembered).recalled is None:
            recall(self.session, self.memory)

    def between_turns(self) -> None:
        pass

    def finish(self, end: End) -> None:
        session, memory = self.session, self.memory
        if is_instructive(session.log, end):
            if end.outcome.is_final:
                retried(summarise, session)(session, partial(take_notes, session, end))
            memory.learn(session.log)
            if end.outcome.is_final:
                self._digest_overflow()
            consolidate_flow(memory.identity, memory.tokens, memory.store.location)
        memory.release(session.id)

    def leave(self) -> None:
        self.memory.release(self.session.id)

    def close(self) -> None:
        pass

    def _digest_overflow(self) -> None:
        session, tokens = self.session, self.memory.summary_tokens
        lessons, earlier = self.memory.sources()
        if older := digestible(overflow(lessons, earlier, tokens), session.small_model, tokens):
            ask = partial(digest, session, self.memory, older, earlier)
            retried(summarise, session)(session, ask)


class _Hindsight:
    """Retains run on a thread of their own, one after another."""

    def __init__(self, session: Session, memory: HindsightMemory) -> None:
        self.session, self.memory = session, memory
        self._thread = ThreadPoolExecutor(1, "retain")
        self._covered = 0

    def begin(self) -> None:
        session, state = self.session, self.session.log.view(Remembered)
        self._covered = state.retained_through
        if state.recalled is None and self.memory.settings.auto_recall:
            with session.stop.passed_on_to(self.memory.client.stop):
                recall(session, self.memory)
        if state.unsent:
            self._submit(retain, session, self.memory, self._covered, "resumed")
        self._submit(self._catch_up)

    def between_turns(self) -> None:
        attempts, settings = self.session.log.view(Attempts), self.memory.settings
        turns = len(attempts.turns) - bisect_right(attempts.turns, self._covered)
        is_due = settings.auto_retain and turns >= settings.retain_every_n_turns
        if is_due or attempts.urgent > self._covered:
            self._covered = len(attempts.of_entry) - 1
            occasion = f"turn {len(attempts.turns)}"
            self._submit(retain, self.session, self.memory, self._covered, occasion)

    def finish(self, end: End) -> None:
        self._flush("verdict", SECONDS_WHEN_CANCELLED if end.outcome is Outcome.CANCELLED else None)

    def leave(self) -> None:
        self._flush("switch")

    def close(self) -> None:
        self.memory.close()
        self._thread.shutdown(cancel_futures=True)

    def _flush(self, occasion: str, seconds: float | None = None) -> None:
        session, log, memory = self.session, self.session.log, self.memory
        memory.queue(log, through := len(log.entries))
        sending = self._submit(retain, session, memory, through, occasion)
        wait([sending], seconds or memory.settings.retain_timeout_ms / 1000)
        self.close()
        state = log.view(Remembered)
        if not state.unsent:
            memory.release(session.id)
        elif "retain" not in state.problems:
            memory.client.stop.check()

    def _catch_up(self) -> None:
        # What an earlier session still owes is in that session's result, not in this one's.
        with suppress(NightloomError):
            self.memory.catch_up()

    def _submit(self, work: Callable[..., object], *arguments: object) -> "Future[object]":
        """The copied context makes a task part of this flow run."""
        return self._thread.submit(contextvars.copy_context().run, work, *arguments)


class Rememberer:
    """Keeps the session on the backend that its settings name."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._job: Job | None = None
        self._backend: _Local | _Hindsight | None = None
        session.resources.callback(self._close)

    def before_step(self) -> None:
        session = self.session
        if self._follow_settings():
            with degrading(session, "recall"):
                if self._backend:
                    self._backend.begin()
            tools = self._backend.memory.tools() if self._backend else ()
            session.equip("memory", tools, session.log.view(Remembered).recalled or "")
        if self._backend and not session.log.view(Progress).unanswered:
            self._backend.between_turns()

    def after_end(self) -> None:
        self._follow_settings()
        if self._backend and (end := self.session.log.view(Progress).end):
            step: MemoryStep = "consolidate" if isinstance(self._backend, _Local) else "retain"
            with degrading(self.session, step):
                self._backend.finish(end)

    def _follow_settings(self) -> bool:
        """Whether the backend was replaced."""
        session, before, self._job = self.session, self._job, self.session.job
        if before and (before is self._job or _settings(before) == _settings(self._job)):
            return False
        state, wanted = session.log.view(Remembered), session.job.memory.backend
        with degrading(session, "retain"):
            # A resume that changes the backend finds the old one in the log.
            if leaving := self._backend or (state.backend != wanted and self._open(state.backend)):
                leaving.leave()
        self._close()
        with degrading(session, "recall"):
            self._backend = self._open(wanted)
        bank = self._backend.memory.bank if self._backend else None
        if (state.backend, state.bank) != (wanted, bank):
            session.log.append(MemorySwitch(backend=wanted, bank=bank))
        with degrading(session, "retain"):
            if self._backend:
                self._backend.memory.expect(session.id)
        return True

    def _open(self, backend: str) -> _Local | _Hindsight | None:
        match None if backend == "off" else memory_of(self.session, backend):
            case LocalMemory() as local:
                self._backend = _Local(self.session, local)
            case HindsightMemory() as hindsight:
                self._backend = _Hindsight(self.session, hindsight)
        return self._backend

    def _close(self) -> None:
        if self._backend:
            self._backend.close()
        self._backend = None


def _settings(job: Job) -> object:
    return job.memory, job.memories, job.hindsight
