"""Settings for one job over many repositories, and for running it on a schedule."""

from pydantic import NonNegativeInt, PositiveInt

from nightloom.config.section import NonBlank, Section


class Rollout(Section):
    """How a job spreads over its repositories."""

    parallel: PositiveInt = 8
    """How many sessions run at once."""
    canary: NonNegativeInt = 3
    """How many sessions use the model before the rest start. If all of them fail, none does."""
    halt_after_same_failure: PositiveInt = 5
    """No more sessions start after this many failures of one cause with no success between."""


class Schedule(Section):
    """When a deployed job runs by itself."""

    cron: NonBlank | None = None
    """Five fields, as in `0 1 * * *`."""
    timezone: NonBlank = "UTC"
    """An IANA name, such as Europe/Berlin."""
