"""A session's side of memory: which backend it is on, and how it survives that backend's faults."""

import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from functools import partial

from nightloom.agent.aside import Answer, ask_aside
from nightloom.agent.claiming import is_in_use
from nightloom.agent.ending import finish_from
from nightloom.agent.paying import TryAgain
from nightloom.agent.session import Session
from nightloom.config.job import Job
from nightloom.errors import LostSession
from nightloom.memory.backends import open_memory
from nightloom.memory.base import Memory
from nightloom.memory.hindsight.backend import HindsightMemory
from nightloom.memory.lessons import Digest, Lesson, overflow
from nightloom.memory.local import SUMMARY_PURPOSE, LocalMemory
from nightloom.memory.questions import ask_for_digest, ask_for_notes, digestible
from nightloom.session.entries.lifecycle import Base, End
from nightloom.session.entries.memory import MemoryProblem, MemoryStep, MemorySwitch, Retain
from nightloom.session.progress import Progress
from nightloom.session.remembered import Remembered

MOST_OF_WINDOW = 0.1


class Remembering:
    """Keeps a session on the backend that its settings name."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.memory: Memory | None = None
        self._job: Job | None = None
        # Two threads, so that earlier sessions' retains never hold up this one's.
        self._retaining = ThreadPoolExecutor(1, "retain")
        self._catching_up = ThreadPoolExecutor(1, "catch-up")
        self._under_way: list[Future[object]] = []
        for end in (self._retaining.shutdown, self._catching_up.shutdown, self.close):
            session.resources.callback(end)

    def notice_new_settings(self) -> bool:
        before, self._job = self._job, self.session.job
        return not before or (before is not self._job and _settings(before) != _settings(self._job))

    def outgoing(self) -> Memory | None:
        """A resume that changes the backend finds the old one in the log."""
        logged = self.session.log.view(Remembered).backend
        if not self.memory and logged not in ("off", self.session.job.memory.backend):
            self.memory = _memory_of(self.session, logged)
        return self.memory

    def switch(self) -> None:
        session, wanted = self.session, self.session.job.memory.backend
        self.close()
        with degrading(session, "recall"):
            self.memory = None if wanted == "off" else _memory_of(session, wanted)
        state, bank = session.log.view(Remembered), self.memory.bank if self.memory else None
        if (state.backend, state.bank) != (wanted, bank):
            session.log.append(MemorySwitch(backend=wanted, bank=bank))
        with degrading(session, "retain"):
            if self.memory:
                self.memory.expect(session.id)

    def equip(self) -> None:
        recalled = self.session.log.view(Remembered).recalled or ""
        self.session.equip("memory", self.memory.tools() if self.memory else (), recalled)

    def beside_turns(self, retain: Callable[..., object], *arguments: object) -> None:
        """Retains run one after another. The copied context makes each part of this flow run."""
        context = contextvars.copy_context()
        self._under_way.append(self._retaining.submit(context.run, retain, *arguments))

    def catch_up_beside_turns(self, memory: Memory) -> None:
        catch_up = degrading(self.session, "recall")(memory.catch_up)
        self._under_way.append(self._catching_up.submit(catch_up))

    def drain(self, memory: HindsightMemory, seconds: float) -> None:
        """Give what is under way this long. The mark stays until a later run finds all stored."""
        wait(self._under_way, seconds)
        self.close()
        state = self.session.log.view(Remembered)
        if not self.session.log.latest(Retain):
            memory.release(self.session.id)
        elif state.unsent and "retain" not in state.problems:
            memory.client.stop.check()

    def close(self) -> None:
        if self.memory:
            self.memory.close()
        wait([work for work in self._under_way if not work.cancel()])
        self.memory, self._under_way = None, []


def _settings(job: Job) -> object:
    return job.memory, job.memories, job.hindsight


def _memory_of(session: Session, backend: str) -> Memory:
    base = session.log.latest(Base)
    assert base
    memory = open_memory(backend, session.job, session.log.store, base.identity, session.note)
    if isinstance(memory, LocalMemory):
        memory.tokens = min(memory.tokens, int(session.model.context_window * MOST_OF_WINDOW))
    return memory


@contextmanager
def degrading(session: Session, step: MemoryStep) -> Iterator[None]:
    """Whatever goes wrong inside goes into the result, and the session carries on."""
    try:
        yield
    except TryAgain:
        raise
    except Exception as error:
        is_stopping = error is session.stop.reason and not session.log.view(Progress).end
        if is_stopping or isinstance(error, LostSession) or not session.log.is_writable:
            return
        message = session.secrets.mask(finish_from(error).message)
        problems = session.log.view(Remembered).problems
        if message not in problems.values():
            session.note(f"memory is degraded · {message}")
        if problems.get(step) != message:
            session.log.append(MemoryProblem(step=step, message=message))


def take_notes(session: Session, end: End) -> Answer:
    model, tokens = session.small_model, session.job.memories.phase1_input_token_limit
    return ask_aside(
        session, SUMMARY_PURPOSE, model, ask_for_notes(session.log, end, model, tokens)
    )


def due_digest(session: Session, memory: LocalMemory) -> "partial[Answer] | None":
    """The request that merges older lessons, once the summary is about to lose one."""
    (lessons, earlier), tokens = memory.sources(), memory.summary_tokens
    older = digestible(overflow(lessons, earlier, tokens), session.small_model, tokens)
    return partial(_digest, session, memory, older, earlier) if older else None


def _digest(
    session: Session, memory: LocalMemory, lessons: list[Lesson], earlier: Digest | None
) -> Answer:
    request = ask_for_digest(lessons, earlier, session.small_model, memory.summary_tokens)
    answer = ask_aside(session, "memory digest", session.small_model, request)
    if answer.text:
        covers = (*(earlier.covers if earlier else ()), *(each.version for each in lessons))
        memory.keep_digest(Digest(covers=covers, notes=answer.text))
    return answer


def settle_finished(session: Session) -> None:
    """The later try that a resume gives a finished session. No model is asked."""
    log, state = session.log, session.log.view(Remembered)
    backend = "hindsight" if state.unsent else state.backend
    if backend == "off" or is_in_use(log):
        return
    with degrading(session, "retain"), closing(_memory_of(session, backend)) as memory:
        if session.id not in memory.expected():
            return
        if isinstance(memory, HindsightMemory):
            if state.backend == backend:
                memory.outbox.queue(log, len(log.entries))
            if not log.view(Remembered).unsent and "retain" not in state.problems:
                return
        memory.settle(log)
        session.note("memory has been sent all that this session owed it")
