"""The tasks that take a session's work out into the world."""

from nightloom.agent.session import Session
from nightloom.agent.steps import Finish
from nightloom.publishing.delivery import deliver
from nightloom.publishing.fix import report_fix
from nightloom.tasks.options import session_task


@session_task("publish", lambda _: "publish")
def publish(session: Session, finish: Finish) -> Finish:
    return deliver(session, finish)


@session_task("comment", lambda _: "comment")
def comment(session: Session, finish: Finish) -> Finish:
    return report_fix(session, finish)
