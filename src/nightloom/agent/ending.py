"""Ending a session: the patch is kept whatever happened, and an accepted one gets a branch."""

from contextlib import suppress

from nightloom.agent.session import Session
from nightloom.agent.steps import Finish
from nightloom.errors import LostSession, NightloomError
from nightloom.outcomes import Outcome
from nightloom.session.entries.lifecycle import End, Patch
from nightloom.session.progress import Progress
from nightloom.workspace.branch import BranchInUse, commit_result, push_branch

SUBJECT_CHARS = 72


def finish_from(error: Exception) -> Finish:
    if isinstance(error, NightloomError):
        return Finish(error.outcome, str(error))
    return Finish(Outcome.ERROR, f"Unexpected {type(error).__name__}: {error}")


def keep_patch(session: Session) -> Patch:
    """Being an append, this also proves that the session is still ours to publish."""
    log, workspace = session.log, session.workspace
    log.flush()
    blob = log.put_blob(workspace.patch())
    return log.append(Patch(tree=workspace.tree, blob=blob, files=workspace.changes()))


def publish_branch(session: Session) -> str | None:
    job = session.job
    if session.log.start.in_place or not session.workspace.source.is_local:
        return None
    commit = commit_result(session.workspace, commit_message(session), session.log.start.at)
    branch = f"nightloom/{job.name or session.id}"
    try:
        push_branch(session.workspace, commit, branch)
    except BranchInUse as refusal:
        session.note(str(refusal))
        branch = f"{branch}-{commit[:8]}"
        push_branch(session.workspace, commit, branch)
    return branch


def commit_message(session: Session) -> str:
    task = "\n\n".join(session.log.start.job["task"])
    subject = task.splitlines()[0]
    if len(subject) > SUBJECT_CHARS:
        subject = subject[: SUBJECT_CHARS - 1] + "…"
    return subject if subject == task else f"{subject}\n\n{task}"


def end(session: Session, finish: Finish) -> None:
    session.log.append(End.model_validate(finish, from_attributes=True))


def end_after(session: Session, error: Exception) -> None:
    """For a failure outside the work itself. A session that has reached its end keeps it."""
    finish, progress = finish_from(error), session.log.view(Progress)
    if session.is_claimed and not progress.end and not isinstance(error, LostSession):
        with suppress(NightloomError):
            end(session, finish)
    if not session.log.view(Progress).end and not session.unstored_end:
        session.unstored_end = finish.outcome, session.secrets.mask(finish.message)
