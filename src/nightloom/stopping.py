"""One signal that ends whatever a session is waiting for, from any thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nightloom.errors import NightloomError


class StopSignal:
    def __init__(self) -> None:
        self.reason: NightloomError | None = None
        self._stopped = threading.Event()
        self._interrupts: list[Callable[[], None]] = []

    def stop(self, reason: NightloomError) -> None:
        """The first reason stands. Safe to call from a signal handler."""
        if self.reason is None:
            self.reason = reason
            self._stopped.set()
            for interrupt in list(self._interrupts):
                interrupt()

    def check(self) -> None:
        if self.reason is not None:
            raise self.reason

    def sleep(self, seconds: float) -> None:
        self._stopped.wait(seconds)
        self.check()

    @contextmanager
    def interrupting(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Call `interrupt`, which must not block, if the signal comes during the block."""
        self._interrupts.append(interrupt)
        try:
            self.check()
            yield
        finally:
            self._interrupts.remove(interrupt)
