"""The commit that goes to a forge, and the words that go with it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from nightloom.agent.destination import Destination
from nightloom.agent.session import Session
from nightloom.agent.steps import Finish
from nightloom.errors import NightloomError
from nightloom.forge.base import Forge
from nightloom.outcomes import Outcome
from nightloom.providers.messages import calls_of, text_of
from nightloom.session.entries.conversation import Reply
from nightloom.session.entries.forge import Push
from nightloom.session.excerpts import head_and_tail, one_line
from nightloom.session.result import result_of
from nightloom.wording import markdown
from nightloom.workspace.branch import commit_result, move_branch

TITLE_CHARS = 72
LAST_WORDS_CHARS = 3000
SKIPS_CI = re.compile(r"\[(?=(skip|no|ci|actions)[ _-])", re.IGNORECASE)


@contextmanager
def failing_as_error() -> Iterator[None]:
    """Once the work is done, even a bad token is an `error`: a resume has only to publish."""
    try:
        yield
    except NightloomError as error:
        if error.outcome is Outcome.BAD_INPUT:
            raise NightloomError(str(error)) from None
        raise


def title_of(session: Session) -> str:
    """It is not Markdown, but forges act on what a title or a commit message refers to."""
    line = one_line(session.log.start.job["task"][0].splitlines()[0], TITLE_CHARS)
    for live in (markdown.REFERENCE, markdown.CLOSING_KEYWORD, SKIPS_CI):
        line = live.sub(rf"\g<0>{markdown.JOINER}", line)
    return line


def commit_of(session: Session, subject: str) -> str:
    message = f"{subject}\n\nNightloom-Session: {session.id}"
    return commit_result(session.workspace, message, session.log.start.at)


def push(session: Session, forge: Forge, destination: Destination, commit: str) -> None:
    """Only if the branch is still where `destination` saw it."""
    if destination.tip != commit:
        session.log.append(Push(branch=destination.branch, commit=commit))
        repository = session.workspace.repository
        move_branch(repository, forge.git_url, destination.branch, destination.tip, commit)


def receipt_of(session: Session, finish: Finish) -> str:
    log = session.log
    result = result_of(log, (finish.outcome, session.secrets.mask(finish.message)))
    task = log.start.job["task"]
    # The rest of a fix's task is advice for the model, and the same every time.
    parts = [markdown.receipt(result, task[0].split("\n\n")[0] if session.job.fix.target else task)]
    if session.has_checkout and session.workspace.start:
        parts.append(
            "**The checkout had uncommitted changes.** The checks ran with all of them, "
            "and the commit has those in the files above."
        )
    reply = log.latest(Reply)
    if reply and not calls_of(reply.parts) and (words := text_of(reply.parts).strip()):
        parts += ["### In the model's words, unchecked"]
        parts += [markdown.quote(head_and_tail(words, LAST_WORDS_CHARS))]
    return "\n\n".join(parts)


def published(finish: Finish, branch: str, url: str) -> Finish:
    return replace(finish, branch=branch, pull_request=url)
