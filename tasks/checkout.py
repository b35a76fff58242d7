"""The tasks around the turns: prepare the files, and judge them."""

from nightloom.agent.checkout import prepare_checkout
from nightloom.agent.checks import judge
from nightloom.agent.session import Session
from nightloom.agent.steps import Finish
from nightloom.publishing.fix import announce_fix
from nightloom.session.progress import Progress
from nightloom.tasks.options import session_task


@session_task("prepare", lambda _: "prepare")
def prepare(session: Session) -> Finish | None:
    """The answer is a reason to do no work."""
    finish = session.preparing.result() if session.preparing else prepare_checkout(session)
    return finish or announce_fix(session)


@session_task(
    "verify", lambda session: f"verify · attempt {session.log.view(Progress).attempts_used + 1}"
)
def verify(session: Session) -> None:
    for rule in judge(session).broken_rules:
        session.note(f"rule broken · {rule}")
