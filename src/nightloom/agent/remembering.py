"""A session's side of memory: what enters its prompt, and what it leaves behind."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from nightloom.agent.aside import Answer, ask_aside
from nightloom.agent.asking import TryAgain
from nightloom.agent.claiming import is_in_use
from nightloom.agent.ending import finish_from
from nightloom.agent.session import Session
from nightloom.errors import LostSession
from nightloom.memory.backends import open_memory
from nightloom.memory.base import Memory
from nightloom.memory.hindsight.backend import HindsightMemory
from nightloom.memory.lessons import Digest, Lesson
from nightloom.memory.local import SUMMARY_PURPOSE, LocalMemory
from nightloom.memory.questions import ask_for_digest, ask_for_notes
from nightloom.session.entries.lifecycle import Base, End
from nightloom.session.entries.memory import MemoryProblem, MemoryStep
from nightloom.session.progress import Progress
from nightloom.session.remembered import Remembered

MOST_OF_WINDOW = 0.1


def memory_of(session: Session, backend: str) -> Memory:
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


def digest(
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
    with degrading(session, "retain"), closing(memory_of(session, backend)) as memory:
        if session.id in memory.expected():
            if isinstance(memory, HindsightMemory) and state.backend == backend:
                memory.queue(log, len(log.entries))
            memory.settle(log)
            session.note("memory now has all that this session owed it")
