"""What a session that repairs a pull request does there: one commit, and one comment."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from nightloom.agent.destination import destination_of, forge_of
from nightloom.agent.session import Session
from nightloom.agent.steps import Finish, next_step
from nightloom.errors import NightloomError
from nightloom.outcomes import Outcome
from nightloom.publishing.pushing import commit_of, failing_as_error, published, push, receipt_of
from nightloom.publishing.tally import Attempt, Tally
from nightloom.workspace.branch import BranchInUse

SUBJECT = "Fix the failing checks"
# Of the outcomes that come before the model's work, those that an author should hear of.
WORTH_A_COMMENT = (Outcome.NOT_REPRODUCED, Outcome.ALREADY_RED, Outcome.SETUP_FAILED)
LOOK_AGAIN_SECONDS = 60


class Superseded(NightloomError):
    outcome = Outcome.SUPERSEDED


def announce_fix(session: Session) -> Finish | None:
    """Count the attempt before it spends anything. The answer is a reason not to make it."""
    job, commit, began = session.job, str(session.job.ref), session.log.start.at
    if not job.fix.target or isinstance(next_step(session.log, job), Finish):
        return None
    with forge_of(session) as forge:
        tally = Tally(forge, job.fix.target.number)
        if not _own_attempt(session, tally) and (
            objection := tally.objection(commit, job.fix.per_pull_request)
        ):
            return objection
        until = datetime.now(UTC) + timedelta(minutes=min(job.limits.minutes, 24 * 60))
        tally.attempts[commit] = Attempt(commit=commit, began=began, until=until)
        tally.text = f"{_heading(session, tally)}\n\nThe failure is reproduced, and work is on."
        tally.save()
    session.spending_guards.append(_author_watch(session))
    return None


def _author_watch(session: Session) -> Callable[[], None]:
    """Spending stops soon after the author pushes. A forge that is away stops nothing."""
    looked_at = time.monotonic()

    def look() -> None:
        nonlocal looked_at
        if session.is_publishing or time.monotonic() - looked_at < LOOK_AGAIN_SECONDS:
            return
        objection = None
        with suppress(NightloomError), forge_of(session) as forge:
            objection = destination_of(session, forge).objection
        looked_at = time.monotonic()
        session.stop.check()
        if objection:
            raise Superseded(objection.message)

    return look


def push_fix(session: Session, finish: Finish) -> Finish:
    commit, git = commit_of(session, SUBJECT), session.workspace.repository.git
    with forge_of(session) as forge:
        destination = destination_of(session, forge)
        assert destination.pull
        # After a crash, the author may have built on a fix that was pushed.
        if (
            not destination.tip
            or git.ask("merge-base", "--is-ancestor", commit, destination.tip) is None
        ):
            if destination.objection:
                return destination.objection
            try:
                push(session, forge, destination, commit)
            except BranchInUse:
                if objection := destination_of(session, forge).objection:
                    return objection
                raise
        return published(finish, destination.branch, destination.pull.url)


def report_fix(session: Session, finish: Finish) -> Finish:
    """A failure to comment does not hide the failure that the comment was about."""
    session.is_publishing = True
    try:
        with failing_as_error():
            return _report(session, finish)
    except NightloomError as error:
        if finish.outcome.is_final:
            raise
        session.note(f"no comment was written · {error}")
        return finish


def _report(session: Session, finish: Finish) -> Finish:
    assert session.job.fix.target
    with forge_of(session) as forge:
        pull = forge.pull_request(session.job.fix.target.number)
        tally = Tally(forge, pull.number)
        if own := _own_attempt(session, tally):
            tally.attempts[own.commit] = own.model_copy(update={"outcome": finish.outcome})
            has_the_word = own.commit == list(tally.attempts)[-1]
        else:
            is_news = finish.outcome in WORTH_A_COMMENT or session.spend.turns > 0
            has_the_word = is_news and (pull.head == session.job.ref or bool(finish.branch))
        if has_the_word:
            pushed = ["The fix is pushed to this pull request."] if finish.branch else []
            parts = [_heading(session, tally), *pushed, receipt_of(session, finish)]
            tally.text = "\n\n".join(parts)
        if own or has_the_word:
            tally.save()
    return replace(finish, pull_request=pull.url)


def _own_attempt(session: Session, tally: Tally) -> Attempt | None:
    attempt = tally.attempts.get(str(session.job.ref))
    return attempt if attempt and attempt.began == session.log.start.at else None


def _heading(session: Session, tally: Tally) -> str:
    commit, most = str(session.job.ref), session.job.fix.per_pull_request
    heading = f"## Nightloom on {commit[:12]}"
    if commit not in tally.attempts:
        return heading
    return f"{heading} · attempt {list(tally.attempts).index(commit) + 1} of {most}"
