"""Every way a session can end, and the exit code of each."""

from enum import StrEnum


class Outcome(StrEnum):
    VERIFIED = "verified"
    UNVERIFIED = "unverified"
    NO_CHANGE = "no-change"
    NOT_NEEDED = "not-needed"
    NOT_REPRODUCED = "not-reproduced"
    ALREADY_OPEN = "already-open"
    DECLINED = "declined"
    TAKEN_OVER = "taken-over"
    SUPERSEDED = "superseded"
    CHECKS_FAILED = "checks-failed"
    RULE_BROKEN = "rule-broken"
    ALREADY_RED = "already-red"
    STUCK = "stuck"
    BLOCKED = "blocked"
    BAD_INPUT = "bad-input"
    LIMIT = "limit"
    SETUP_FAILED = "setup-failed"
    ERROR = "error"
    CANCELLED = "cancelled"

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self, 0)

    @property
    def is_final(self) -> bool:
        """False when the session was cut short, so that a plain resume carries on."""
        return self.exit_code <= 1

    @property
    def has_accepted_patch(self) -> bool:
        return self in (Outcome.VERIFIED, Outcome.UNVERIFIED)


_EXIT_CODES = {
    Outcome.CHECKS_FAILED: 1,
    Outcome.RULE_BROKEN: 1,
    Outcome.ALREADY_RED: 1,
    Outcome.STUCK: 1,
    Outcome.BLOCKED: 1,
    Outcome.BAD_INPUT: 2,
    Outcome.LIMIT: 3,
    Outcome.SETUP_FAILED: 4,
    Outcome.ERROR: 4,
    Outcome.CANCELLED: 130,
}
