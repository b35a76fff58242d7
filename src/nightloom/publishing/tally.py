"""The one comment on a pull request, which also remembers the attempts at fixing it.

Runners share no store, so the forge is the only place where all of them can count.
"""

from datetime import UTC, datetime

from pydantic import AwareDatetime, TypeAdapter, ValidationError

from nightloom.agent.steps import Finish
from nightloom.forge.base import Forge
from nightloom.outcomes import Outcome
from nightloom.records import Record

MARK, MARK_END = "<!-- nightloom-fix ", " -->"


class Attempt(Record):
    commit: str
    began: AwareDatetime
    """Tells apart the sessions that two runners would begin for one commit."""
    until: AwareDatetime
    """When its time limit ends it, if nothing else has."""
    outcome: Outcome | None = None


class Tally:
    def __init__(self, forge: Forge, number: int) -> None:
        self._forge, self._number = forge, number
        self._comment = forge.own_comment(number, MARK)
        data, _, text = (self._comment.body if self._comment else "").partition(MARK_END)
        self.text = text.strip()
        try:
            attempts = TypeAdapter(list[Attempt]).validate_json(data.removeprefix(MARK))
        except ValidationError:
            attempts = []
        self.attempts = {attempt.commit: attempt for attempt in attempts}

    def objection(self, commit: str, most: int) -> Finish | None:
        """Why no new session should work on this commit."""
        if (earlier := self.attempts.get(commit)) is None:
            if len(self.attempts) < most:
                return None
            return Finish(
                Outcome.LIMIT,
                f"The pull request has had all its fix attempts ({most}): raise "
                "fix.perPullRequest, or delete Nightloom's comment to count anew.",
            )
        if earlier.outcome is None and earlier.until > datetime.now(UTC):
            return Finish(Outcome.ALREADY_OPEN, f"Another run is working on {commit[:12]}.")
        if earlier.outcome and (earlier.outcome.is_final or earlier.outcome is Outcome.LIMIT):
            return Finish(earlier.outcome, f"An earlier run has worked on {commit[:12]} already.")
        return None

    def save(self) -> None:
        data = ",".join(attempt.model_dump_json() for attempt in self.attempts.values())
        body = f"{MARK}[{data}]{MARK_END}\n\n{self.text}"
        if self._comment is None:
            self._forge.comment(self._number, MARK, body)
        elif self._comment.body != body:
            self._forge.edit_comment(self._number, self._comment.id, body)
