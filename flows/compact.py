"""Compacting a stored session that nobody is working on."""

from functools import partial

from prefect import flow

from nightloom.agent.claiming import claimed, is_in_use
from nightloom.agent.compaction import compact_now
from nightloom.agent.session import Session
from nightloom.config.loading import home_config
from nightloom.errors import BadInput
from nightloom.session.entries.context import Compaction, Method
from nightloom.session.log import SessionLog
from nightloom.session.progress import Progress
from nightloom.store import open_store
from nightloom.tasks.context import ask_for_summary
from nightloom.tasks.watching import watched


@flow(name="nightloom-compact", flow_run_name="compact {session}", persist_result=False, retries=0)
def compact_flow(session: str, strategy: Method | None = None) -> Compaction | None:
    """None when all of the session's history is recent enough to keep."""
    log = SessionLog.load(open_store(), session)
    if is_in_use(log):
        raise BadInput(f"Session {session} is running, and compacts itself: wait for it to end.")
    handle = Session(log, home_config())
    configured = handle.job.compaction.strategy
    method = strategy or ("snapcompact" if configured == "off" else configured)
    # A claim would reopen a session that has ended. Appending is lock enough.
    holding = handle.resources if log.view(Progress).end else claimed(handle, take_over=True)
    with watched(handle), holding:
        return compact_now(handle, method, partial(ask_for_summary, handle))
