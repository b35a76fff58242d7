"""What local memory stores, and the pages that are made of it."""

from collections.abc import Sequence
from datetime import datetime
from itertools import dropwhile

from nightloom.context.vocabulary import count_tokens
from nightloom.memory.base import Standing, leading_lines, render, session_name, standing_of
from nightloom.memory.telling import changed_files, prompts_of, quoted, without_recalled
from nightloom.outcomes import Outcome
from nightloom.providers.messages import text_of
from nightloom.records import Record
from nightloom.session.entries.conversation import Reply
from nightloom.session.entries.lifecycle import End, Patch
from nightloom.session.excerpts import head_and_tail, one_line
from nightloom.session.log import SessionLog

NOTES_CHARS = 4_000
LAST_WORDS_CHARS = 600
# Of the prompt's budget. Warnings must not crowd out what worked, nor the reverse.
FAILED_SHARE = 0.25
DIGEST_SHARE = 0.4


class Lesson(Record):
    """One session. All but `notes` comes from the harness."""

    name: str
    at: datetime
    outcome: Outcome
    message: str
    task: str
    files: str
    notes: str

    @property
    def version(self) -> str:
        return f"{self.name} {self.at.isoformat()}"

    @property
    def standing(self) -> Standing:
        return standing_of(self.outcome)

    @property
    def text(self) -> str:
        return render("lesson", lesson=self, notes=quoted(self.notes))


class Digest(Record):
    """Older lessons in fewer words. It covers only verified work, so it can be read as advice."""

    covers: tuple[str, ...]
    notes: str

    @property
    def text(self) -> str:
        return render("digest", count=len(self.covers), notes=quoted(self.notes))


def is_instructive(log: SessionLog, end: End) -> bool:
    """An outage or a cancellation says nothing about the repository."""
    return bool(log.latest(Reply)) and (end.outcome.is_final or end.outcome is Outcome.LIMIT)


def lesson_of(log: SessionLog, end: End, notes: str | None) -> Lesson:
    """Without a model's notes, the agent's last words stand in."""
    if notes is None:
        last = log.latest(Reply)
        said = without_recalled(text_of(last.parts) if last else "", log)
        notes = head_and_tail(said, LAST_WORDS_CHARS)
    return Lesson(
        name=session_name(log),
        at=end.at,
        outcome=end.outcome,
        message=one_line(end.message, 300),
        task=one_line(" ".join(prompts_of(log)), 160),
        files=changed_files(log.latest(Patch)),
        notes=notes[:NOTES_CHARS],
    )


def summary_page(lessons: Sequence[Lesson], digest: Digest | None, tokens: int) -> str:
    """The newest of what the digest does not cover, then the digest, then the latest failures."""
    failed = [lesson for lesson in lessons if lesson.standing == "failed"]
    warnings = _newest(failed, int(tokens * FAILED_SHARE))
    older = leading_lines(digest.text, int(tokens * DIGEST_SHARE)) if digest else ""
    recent = _newest(undigested(lessons, digest), tokens - count_tokens(older + warnings) - 2)
    return "\n\n".join(filter(None, (recent, older, warnings)))


def undigested(lessons: Sequence[Lesson], digest: Digest | None) -> list[Lesson]:
    covered = set(digest.covers if digest else ())
    return [each for each in lessons if each.standing != "failed" and each.version not in covered]


def overflow(lessons: Sequence[Lesson], digest: Digest | None, tokens: int) -> list[Lesson]:
    """The lessons to digest, once the summary is about to lose one. The newest stays as it is."""
    waiting = list(dropwhile(lambda each: each.standing != "worked", undigested(lessons, digest)))
    confirmed = [each for each in waiting if each.standing == "worked"]
    size = sum(count_tokens(lesson.text) for lesson in waiting)
    room = tokens * (1 - FAILED_SHARE) - (count_tokens(digest.text) if digest else 0)
    return confirmed[:-1] if size > room else []


def _newest(lessons: Sequence[Lesson], tokens: int) -> str:
    return leading_lines("\n\n".join(lesson.text for lesson in reversed(lessons)), tokens)
