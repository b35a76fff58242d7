"""Recalling, retaining and summarising."""

from functools import partial
from typing import Any

from prefect import State, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run
from prefect.states import Completed

from nightloom.agent.aside import Answer
from nightloom.agent.paying import TryAgain
from nightloom.agent.remembering import degrading
from nightloom.agent.session import Session
from nightloom.memory.base import Memory, MemoryFailure
from nightloom.memory.hindsight.backend import HindsightMemory
from nightloom.memory.hindsight.client import HindsightFailure
from nightloom.memory.telling import prompts_of
from nightloom.session.entries.memory import Recall
from nightloom.session.remembered import Remembered
from nightloom.tasks.options import session_task

# Memory is not worth the patience that a turn gets.
TRIES = 3
RETRY_SECONDS = 0.25


@session_task("recall", lambda _: "recall")
def recall(session: Session, memory: Memory) -> State[Any]:
    text = ""
    with degrading(session, "recall"):
        text = memory.recall(prompts_of(session.log))
    session.stop.check()
    session.log.append(Recall(text=text))
    return _state(session, "recall")


# Not a `session_task`: it runs beside the turns, so it is not what the session is doing.
@task(
    task_run_name="{occasion} · retain", cache_policy=NO_CACHE, persist_result=False, retries=TRIES
)
def retain(session: Session, memory: HindsightMemory, through: int, occasion: str) -> State[Any]:
    with degrading(session, "retain"):
        memory.outbox.queue(session.log, through)
        try:
            memory.client.stop.sleep(RETRY_SECONDS * (task_run.run_count - 1))
            memory.outbox.send(session.log)
        except HindsightFailure as failure:
            if failure.may_pass and task_run.run_count < TRIES and not memory.client.stop.reason:
                raise TryAgain(session.secrets.mask(str(failure))) from None
            raise
        memory.outbox.raise_if_failed(session.log)
    return _state(session, "retain")


@session_task("summarise-memory", lambda _: "summarise for memory")
def summarise(session: Session, ask: "partial[Answer]") -> State[Any]:
    """Its cache is the session's log, keyed by the request's content."""
    with degrading(session, "summarise"):
        try:
            answer = ask()
            if answer.text is None:
                raise TryAgain("the answer was empty or cut off")
        except TryAgain as failure:
            if task_run.run_count >= min(TRIES, session.job.retry.attempts):
                raise MemoryFailure(f"The model took no notes: {failure}") from None
            raise
        return Completed(name="Cached" if answer.was_cached else "Completed")
    return _state(session, "summarise")


def _state(session: Session, step: str) -> State[Any]:
    problem = session.log.view(Remembered).problems.get(step)
    return Completed(name="Degraded", message=problem) if problem else Completed()
