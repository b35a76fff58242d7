"""How many sessions may run, and when no more may start."""

from collections import Counter

from nightloom.config.fleet import Rollout
from nightloom.fleet.causes import cause_of
from nightloom.outcomes import Outcome
from nightloom.session.result import Result


class Pace:
    """Only a session that used the model is a canary: a skipped repository shows nothing."""

    def __init__(self, settings: Rollout, *, is_proven: bool = False) -> None:
        self.halt: str | None = None
        """Why no more sessions start."""
        self._settings = settings
        self._canaries_left = 0 if is_proven else settings.canary
        self._has_succeeded = is_proven
        self._failures: Counter[tuple[Outcome, str]] = Counter()

    @property
    def width(self) -> int:
        return min(self._settings.parallel, self._canaries_left or self._settings.parallel)

    def learn(self, result: Result) -> None:
        if result.session is None or result.outcome is Outcome.CANCELLED:
            return
        if result.exit_code:
            self._failed(result)
        elif result.turns:
            self._has_succeeded = True
            self._failures.clear()
        if result.turns and self._canaries_left:
            self._canaries_left -= 1
            if not self._canaries_left and not self._has_succeeded:
                self.halt = self.halt or "every canary failed"

    def _failed(self, result: Result) -> None:
        self._failures[cause := cause_of(result)] += 1
        if (count := self._failures[cause]) >= self._settings.halt_after_same_failure:
            self.halt = self.halt or f"{count} ended as {result.outcome} for the same cause"
