"""Keeping the context within the window: the check, the decision, and summaries."""

from functools import partial
from typing import Any

from prefect import State
from prefect.runtime import task_run
from prefect.states import Completed

from nightloom.agent.aside import Answer, ask_aside
from nightloom.agent.compaction import NoSummary, is_too_large, make_room
from nightloom.agent.paying import TryAgain
from nightloom.agent.session import Session
from nightloom.providers.messages import Request
from nightloom.providers.model import Model
from nightloom.tasks.options import retried, session_task, upcoming_turn

# A refused summary is paid for, so it gets fewer tries than an outage does.
TRIES_FOR_A_WHOLE_SUMMARY = 3


@session_task("check-context", lambda session: f"{upcoming_turn(session)} · check context")
def check_context(session: Session) -> bool:
    """Whether the next request is too large to send."""
    return is_too_large(session)


@session_task("promote-or-compact", lambda session: f"{upcoming_turn(session)} · make room")
def promote_or_compact(session: Session) -> None:
    make_room(session, partial(ask_for_summary, session))


@session_task("summarise", lambda session: f"{upcoming_turn(session)} · summarise")
def summarise(session: Session, ask: "partial[Answer]") -> State[Any]:
    """Its cache is the session's log, keyed by the request's content."""
    answer = ask()
    if answer.text is None:
        refusal = TryAgain if task_run.run_count < TRIES_FOR_A_WHOLE_SUMMARY else NoSummary
        raise refusal("the model's answer was empty, cut off or a tool call")
    return Completed(name="Cached" if answer.was_cached else "Completed", data=answer.text)


def ask_for_summary(session: Session, model: Model, request: Request) -> str:
    # Prefect walks through a task's arguments, but not into a function.
    ask = partial(ask_aside, session, "summary", model, request)
    try:
        return str(retried(summarise, session)(session, ask))
    except TryAgain as error:  # The retries ran out.
        raise NoSummary(str(error)) from None
