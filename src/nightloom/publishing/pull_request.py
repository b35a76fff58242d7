"""One pull request for each job and repository. Repeating any of this changes nothing."""

from functools import partial

from nightloom.agent.destination import Destination, base_branch, destination_of, forge_of, job_name
from nightloom.agent.session import Session
from nightloom.agent.steps import Finish
from nightloom.figures import duration
from nightloom.forge.base import Forge, Proposal
from nightloom.forge.pacing import take_slot
from nightloom.publishing.pushing import commit_of, published, push, receipt_of, title_of
from nightloom.workspace.branch import BranchInUse

FOOTER = "Close this, and the job will not ask again. Push to its branch, and the branch is yours."


def open_pull_request(session: Session, finish: Finish) -> Finish:
    commit = commit_of(session, title_of(session))
    with forge_of(session) as forge:
        destination = destination_of(session, forge)
        if _needs_a_new_one(destination, commit) and _wait_for_a_turn(session):
            destination = destination_of(session, forge)
        try:
            return destination.objection or _propose(session, forge, destination, commit, finish)
        except BranchInUse:
            if objection := destination_of(session, forge).objection:
                return objection
            raise


def _needs_a_new_one(destination: Destination, commit: str) -> bool:
    pull = destination.pull
    return not destination.objection and (
        not pull or (pull.state == "merged" and pull.head != commit)
    )


def _wait_for_a_turn(session: Session) -> bool:
    job = session.job.name or session.log.start.run or job_name(session)
    return take_slot(session.log.store, job, session.job.publish.per_hour, partial(_wait, session))


def _wait(session: Session, seconds: float) -> None:
    session.activity = "waiting for a turn to open the pull request"
    session.note(f"publish.perHour is reached · the next turn is in {duration(seconds)}")
    session.stop.sleep(seconds)


def _propose(
    session: Session, forge: Forge, destination: Destination, commit: str, finish: Finish
) -> Finish:
    pull, body = destination.pull, f"{receipt_of(session, finish)}\n\n---\n\n{FOOTER}"
    if pull is None or _needs_a_new_one(destination, commit):
        base, draft = base_branch(session, forge), session.job.publish.draft
        push(session, forge, destination, commit)
        pull = forge.open(Proposal(destination.branch, base, title_of(session), body, draft))
        session.note(f"opened {pull.url}")
    elif pull.state == "open":
        push(session, forge, destination, commit)
        forge.describe(pull.number, body)
    return published(finish, destination.branch, pull.url)
