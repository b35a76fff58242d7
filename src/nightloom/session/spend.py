"""What a session has used: money, tokens, turns and time."""

from datetime import datetime

from nightloom.providers.messages import Usage
from nightloom.session.entries import Entry
from nightloom.session.entries.base import Billed
from nightloom.session.entries.conversation import Reply
from nightloom.session.entries.lifecycle import Claim, End, Patch


class Spend:
    """A projection of the log, so it spans every attempt."""

    def __init__(self) -> None:
        self.turns = 0
        self.usage = Usage()
        self.cost_usd = 0.0
        self.unpriced_tokens = 0
        self.is_estimated = False
        self.seconds = 0.0
        """Working time up to the latest entry. Time between attempts does not count."""
        self._working_at: datetime | None = None

    def apply(self, entry: Entry) -> None:
        if self._working_at and not isinstance(entry, Claim):
            self.seconds += (entry.at - self._working_at).total_seconds()
        if isinstance(entry, Patch | End):  # Waiting to publish is not work.
            self._working_at = None
        elif self._working_at or isinstance(entry, Claim):
            self._working_at = entry.at
        if isinstance(entry, Billed):
            self.turns += isinstance(entry, Reply)
            self.usage += entry.usage
            self.is_estimated |= entry.estimated
            if entry.cost_usd is None:
                self.unpriced_tokens += entry.usage.input + entry.usage.output
            else:
                self.cost_usd += entry.cost_usd

    @property
    def known_cost_usd(self) -> float | None:
        return None if self.unpriced_tokens and not self.cost_usd else round(self.cost_usd, 6)
