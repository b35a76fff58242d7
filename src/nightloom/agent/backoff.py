"""When a provider may be asked again."""

import time
from collections.abc import Callable

from nightloom.config.models import Retry
from nightloom.providers.errors import Failure, ProviderError, retry_delay
from nightloom.providers.model import Model
from nightloom.stopping import StopSignal

# Discarded answers are paid for, so they get less patience than refused requests.
MOST_BILLED_FAILURES = 4

# Shared by the sessions of a process: one that is throttled holds the others back too.
_throttled_until: dict[tuple[str, str], float] = {}


class Backoff:
    def __init__(self) -> None:
        self.failures = 0
        self.on_throttled: Callable[[float], None] = lambda seconds: None
        self._billed_failures = 0
        self._not_before = 0.0

    def wait(self, model: Model, stop: StopSignal) -> None:
        until = max(self._not_before, _throttled_until.get((model.base_url, model.id), 0))
        stop.sleep(max(0, until - time.monotonic()))

    def plan_retry(self, model: Model, error: ProviderError, settings: Retry) -> float | None:
        """Seconds until the next try, or None if there is to be none."""
        self.failures += 1
        self._billed_failures += error.usage is not None
        is_hopeless = not error.retryable or self._billed_failures >= MOST_BILLED_FAILURES
        if is_hopeless or self.failures >= settings.attempts:
            self.reset()
            return None
        delay = retry_delay(error, self.failures, settings)
        self._not_before = time.monotonic() + delay
        if error.kind is Failure.THROTTLED:
            _throttled_until[model.base_url, model.id] = self._not_before
            self.on_throttled(delay)
        return delay

    def reset(self) -> None:
        self.failures = self._billed_failures = 0
