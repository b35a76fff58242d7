"""The branch and pull request that a patch would go to, and whether it is wanted there."""

import hashlib
import re
from contextlib import AbstractContextManager
from dataclasses import dataclass

from nightloom.agent.session import Session
from nightloom.agent.steps import Finish
from nightloom.errors import BadInput, NightloomError
from nightloom.forge.access import open_forge
from nightloom.forge.base import Forge, PullRequest
from nightloom.outcomes import Outcome
from nightloom.session.entries.forge import Push
from nightloom.session.entries.lifecycle import Base
from nightloom.workspace.branch import fetch_tip, may_replace
from nightloom.workspace.git import GitError

SLUG_CHARS = 40


@dataclass(frozen=True)
class Destination:
    branch: str
    tip: str | None
    pull: PullRequest | None
    objection: Finish | None = None


def forge_of(session: Session) -> AbstractContextManager[Forge]:
    source, base = session.source, session.log.latest(Base)
    if base and source.identity != base.identity:
        raise BadInput(
            f"The origin of {source.location} is no longer {base.identity}: set it back."
        )
    return open_forge(
        source, session.job, session.stop, on_token=session.secrets.add, note=session.note
    )


def reason_not_to_work(session: Session) -> Finish | None:
    """Asked before anything is spent. Raises if the result could not be published."""
    job = session.job
    if not job.uses_forge:
        return None
    with session.stop.passed_on_to(session.git_stop), forge_of(session) as forge:
        destination = destination_of(session, forge)
        if not destination.objection:
            if not job.fix.target:
                base_branch(session, forge)
            _require_right_to_push(session, forge, destination.branch)
        return destination.objection


def destination_of(session: Session, forge: Forge) -> Destination:
    if target := session.job.fix.target:
        return _destination_of_fix(session, forge, forge.pull_request(target.number))
    branch, workspace = f"nightloom/{job_name(session)}", session.workspace
    pull = forge.latest_from(branch, _likely_bases(session, forge))
    tip = fetch_tip(workspace.repository, forge.git_url, branch)
    state, url = (pull.state, pull.url) if pull else (None, None)
    was_merged = pull and state == "merged" and tip == pull.head
    objection = None
    if state == "closed":
        objection = Outcome.DECLINED, f"{url} was closed: reopen it, or rename the job to ask anew."
    elif tip and not (was_merged or may_replace(workspace.repository, branch, tip, workspace.base)):
        objection = Outcome.TAKEN_OVER, f"A person has pushed to {branch}, so it is left alone."
    elif state == "open" and tip not in _own_commits(session):
        objection = Outcome.ALREADY_OPEN, f"{url} is still open."
    link = None if state == "merged" else url
    return Destination(branch, tip, pull, objection and Finish(*objection, pull_request=link))


def job_name(session: Session) -> str:
    """A job without a name is known again, the next night, by its task."""
    if session.job.name:
        return session.job.name
    task = "\n\n".join(session.log.start.job["task"])
    slug = "-".join(re.findall("[a-z0-9]+", task.lower()))[:SLUG_CHARS].strip("-") or "task"
    return f"{slug}-{hashlib.sha256(task.encode()).hexdigest()[:8]}"


def base_branch(session: Session, forge: Forge) -> str:
    """The forge's branch that holds the base commit, so that a push adds the patch alone."""
    repository, base = session.workspace.repository, session.log.latest(Base)
    assert base
    for branch in _likely_bases(session, forge):
        if tip := fetch_tip(repository, forge.git_url, branch):
            if repository.git.ask("merge-base", "--is-ancestor", base.commit, tip) is not None:
                return branch
            break
    raise BadInput(
        f"A pull request would also publish {base.commit[:12]}, which {branch} at {forge.git_url} "
        "lacks: push that commit first, or set `ref` to a branch that is there."
    )


def _likely_bases(session: Session, forge: Forge) -> list[str]:
    base, asked_for = session.log.latest(Base), (session.job.ref or "").removeprefix("origin/")
    branches = (base.branch if base else None, asked_for, forge.default_branch)
    return list(dict.fromkeys(filter(None, branches)))


def _destination_of_fix(session: Session, forge: Forge, pull: PullRequest) -> Destination:
    """Git is asked for the head, because a forge's API can lag behind a push."""
    workspace = session.workspace
    if objection := reason_to_leave_alone(forge, pull):
        return Destination(pull.branch, None, pull, objection)
    tip = fetch_tip(workspace.repository, forge.git_url, pull.branch)
    if pull.state == "open" and tip in (workspace.base, *_own_commits(session)):
        return Destination(pull.branch, tip, pull)
    change = f"has moved on from {workspace.base[:12]}" if pull.state == "open" else "is not open"
    message = f"The pull request {change}, so nothing was pushed."
    return Destination(pull.branch, tip, pull, Finish(Outcome.SUPERSEDED, message, None, pull.url))


def reason_to_leave_alone(forge: Forge, pull: PullRequest) -> Finish | None:
    if not pull.is_fork and pull.branch != forge.default_branch:
        return None
    origin = "a fork" if pull.is_fork else "the default branch"
    message = f"The pull request comes from {origin}, which Nightloom leaves alone."
    return Finish(Outcome.NOT_NEEDED, message, pull_request=pull.url)


def _own_commits(session: Session) -> list[str]:
    return [push.commit for push in session.log.every(Push)]


def _require_right_to_push(session: Session, forge: Forge, branch: str) -> None:
    """What an API says of a token's rights is not reliable for apps, so git tries."""
    url, move = forge.git_url, f"+{session.workspace.base}:refs/heads/{branch}"
    try:
        session.workspace.repository.remote(url).run("push", "-q", "--dry-run", "--", url, move)
    except GitError as error:
        is_refusal = re.search(r"error: 40[134]|Authentication|not found", error.output)
        raise (BadInput if is_refusal else NightloomError)(
            f"The token cannot push to {url} ({error.reason}): give it the right to write there."
        ) from None
