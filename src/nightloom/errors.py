"""Expected failures. Each message is for the user: it names the cause and the fix."""

from nightloom.outcomes import Outcome


class NightloomError(Exception):
    outcome = Outcome.ERROR


class BadInput(NightloomError):
    outcome = Outcome.BAD_INPUT


class LimitReached(NightloomError):
    outcome = Outcome.LIMIT


class SetupFailed(NightloomError):
    outcome = Outcome.SETUP_FAILED


class Cancelled(NightloomError):
    outcome = Outcome.CANCELLED


class Signalled(Cancelled):
    """By a signal, which under a worker need not mean that anybody cancelled."""


class StoreError(NightloomError):
    """The store is out of reach, or holds something that cannot be read."""


class LostSession(NightloomError):
    """Another process appended to the log first, so this one must stop.

    It is an error, not a success: this process cannot know how the session will end.
    """
