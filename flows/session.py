"""One repository, one task: the flow whose tasks are the agent's turns."""

from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

from prefect import State

from nightloom.agent.claiming import claimed
from nightloom.agent.ending import end, end_after, finish_from, keep_patch
from nightloom.agent.limits import require_turn_left
from nightloom.agent.model_call import tell
from nightloom.agent.session import Session
from nightloom.agent.steering import Inbox
from nightloom.agent.steps import AskModel, Finish, RunTool, Verify, next_step
from nightloom.config.loading import home_config
from nightloom.errors import LostSession
from nightloom.fleet.sharing import sharing_with_run
from nightloom.flows.memory_hooks import MemoryHooks
from nightloom.flows.options import flow_of_ids
from nightloom.session.entries.conversation import Prompt
from nightloom.session.log import SessionLog
from nightloom.session.progress import Progress
from nightloom.session.result import Result
from nightloom.store import open_store
from nightloom.tasks.checkout import prepare, verify
from nightloom.tasks.context import check_context, promote_or_compact
from nightloom.tasks.dashboard import show_session
from nightloom.tasks.eviction import crash_if_evicted
from nightloom.tasks.options import retried
from nightloom.tasks.publishing import comment, publish
from nightloom.tasks.tools import add_tools
from nightloom.tasks.turn import call_model, run_tool
from nightloom.tasks.watching import closing_state, watched

_claimed_here: ContextVar[Session | None] = ContextVar("claimed_here", default=None)


def work(session: Session, memory: MemoryHooks) -> Finish:
    """Do what the log says is next. A resumed session takes no other path."""
    if finish := prepare(session):
        return finish
    add_tools(session)
    inbox = Inbox(session)
    while True:
        match next_step(session.log, session.job):
            case Prompt() as prompt:
                tell(session, prompt)
            case AskModel():
                inbox.read()
                require_turn_left(session)
                memory.before_step()
                if check_context(session):
                    promote_or_compact(session)
                retried(call_model, session)(session)
            case RunTool():
                memory.before_step()
                run_tool(session)
            case Verify():
                verify(session)
            case Finish() as finish:
                return finish


def conclude(session: Session) -> None:
    memory = MemoryHooks(session)
    finish = _finish_of(work, session, memory)
    if isinstance(session.stop.reason, LostSession):
        raise session.stop.reason
    if session.has_checkout:
        keep_patch(session)
    if finish.outcome.has_accepted_patch:
        finish = _finish_of(publish, session, finish)
    if session.job.fix.target:
        finish = _finish_of(comment, session, finish)
    end(session, finish)
    memory.after_end()


def _finish_of(step: Callable[..., Finish], *arguments: object) -> Finish:
    try:
        return step(*arguments)
    except Exception as error:
        return finish_from(error)


@flow_of_ids("nightloom-session")
def session_flow(session: str) -> State[Any]:
    """Carry on the stored session with this id, wherever it stands."""
    with ExitStack() as stack:
        handle = _claimed_here.get() or Session(
            SessionLog.load(open_store(), session), home_config()
        )
        stack.enter_context(watched(handle))
        stack.enter_context(sharing_with_run(handle))
        stack.enter_context(show_session(handle))
        try:
            if handle is not _claimed_here.get():
                stack.enter_context(claimed(handle, take_over=False))
            if not handle.log.view(Progress).is_finished:
                conclude(handle)
        except Exception as error:
            end_after(handle, error)
    crash_if_evicted(handle.stop)
    result = handle.result()
    return closing_state(result.outcome, result.message, result)


def run_claimed(session: Session) -> Result:
    """Run the flow here, on a session that this process has claimed already."""
    token = _claimed_here.set(session)
    try:
        session_flow(session.id, return_state=True)
    finally:
        _claimed_here.reset(token)
    return session.result()
