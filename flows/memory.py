"""When each memory backend recalls and retains, and the flow that consolidates local memory."""

from functools import partial

from prefect import flow

from nightloom.agent.remembering import Remembering, degrading, due_digest, take_notes
from nightloom.agent.session import Session
from nightloom.memory.hindsight.backend import HindsightMemory
from nightloom.memory.lessons import is_instructive
from nightloom.memory.local import LocalMemory
from nightloom.outcomes import Outcome
from nightloom.session.entries.lifecycle import End
from nightloom.session.progress import Progress
from nightloom.session.remembered import Remembered
from nightloom.store import open_store
from nightloom.tasks.memory import recall, retain, summarise
from nightloom.tasks.options import retried

SECONDS_WHEN_CANCELLED = 1


def before_step(remembering: Remembering) -> None:
    session = remembering.session
    if remembering.notice_new_settings():
        _switch(remembering)
        with degrading(session, "recall"):
            _begin(remembering)
        remembering.equip()
    memory = remembering.memory
    if not isinstance(memory, HindsightMemory) or session.log.view(Progress).unanswered:
        return
    if through := memory.outbox.take_due(session.log):
        remembering.beside_turns(retain, session, memory, through, f"turn {session.spend.turns}")


def after_end(remembering: Remembering) -> None:
    session = remembering.session
    if remembering.notice_new_settings():
        _switch(remembering)
    match remembering.memory, session.log.view(Progress).end:
        case LocalMemory() as memory, End() as end:
            with degrading(session, "consolidate"):
                _learn(session, memory, end)
        case HindsightMemory() as memory, End() as end:
            seconds = SECONDS_WHEN_CANCELLED if end.outcome is Outcome.CANCELLED else None
            with degrading(session, "retain"):
                _retain_the_rest(remembering, memory, "verdict", seconds)


@flow(
    name="nightloom-consolidate-memory",
    flow_run_name="memory of {repository}",
    persist_result=False,
    retries=0,
)
def consolidate_flow(repository: str, tokens: int, store: str | None = None) -> None:
    """Write a repository's pages from its lessons. `repository` is as in `github.com/acme/web`."""
    LocalMemory(open_store(store), repository, tokens).consolidate()


def _begin(remembering: Remembering) -> None:
    session, state = remembering.session, remembering.session.log.view(Remembered)
    match remembering.memory:
        case LocalMemory() as memory:
            with degrading(session, "consolidate"):
                memory.catch_up()
            if state.recalled is None:
                recall(session, memory)
        case HindsightMemory() as memory:
            if state.recalled is None and memory.settings.auto_recall:
                with session.stop.passed_on_to(memory.client.stop):
                    recall(session, memory)
            if state.unsent:
                remembering.beside_turns(retain, session, memory, state.retained_through, "resumed")
            remembering.catch_up_beside_turns(memory)


def _switch(remembering: Remembering) -> None:
    with degrading(remembering.session, "retain"):
        match remembering.outgoing():
            case LocalMemory() as memory:
                memory.release(remembering.session.id)
            case HindsightMemory() as memory:
                _retain_the_rest(remembering, memory, "switch")
    remembering.switch()


def _learn(session: Session, memory: LocalMemory, end: End) -> None:
    if is_instructive(session.log, end):
        if end.outcome.is_final:
            retried(summarise, session)(session, partial(take_notes, session, end))
        memory.learn(session.log)
        if end.outcome.is_final and (digest := due_digest(session, memory)):
            retried(summarise, session)(session, digest)
        consolidate_flow(memory.identity, memory.tokens, memory.store.location)
    memory.release(session.id)


def _retain_the_rest(
    remembering: Remembering, memory: HindsightMemory, occasion: str, seconds: float | None = None
) -> None:
    session = remembering.session
    memory.outbox.queue(session.log, through := len(session.log.entries))
    remembering.beside_turns(retain, session, memory, through, occasion)
    remembering.drain(memory, seconds or memory.settings.retain_timeout_ms / 1000)
