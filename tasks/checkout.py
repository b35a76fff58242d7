"""The tasks around the turns: prepare the files, judge them, publish them."""

from nightloom.agent.checkout import prepare_checkout
from nightloom.agent.checks import judge
from nightloom.agent.ending import publish_branch
from nightloom.agent.session import Session
from nightloom.session.progress import Progress
from nightloom.tasks.options import session_task


@session_task("prepare", lambda _: "prepare")
def prepare(session: Session) -> None:
    if session.preparing:
        session.preparing.result()
    else:
        prepare_checkout(session)


@session_task(
    "verify", lambda session: f"verify · attempt {session.log.view(Progress).attempts_used + 1}"
)
def verify(session: Session) -> None:
    for rule in judge(session).broken_rules:
        session.note(f"rule broken · {rule}")


@session_task("publish", lambda _: "publish")
def publish(session: Session) -> str | None:
    return publish_branch(session)
