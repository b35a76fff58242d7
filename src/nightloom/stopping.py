"""One signal that ends whatever a session is waiting for, from any thread."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import cast

from nightloom.errors import NightloomError, Signalled


class StopSignal:
    def __init__(self) -> None:
        self.reason: NightloomError | None = None
        self.received: signal.Signals | None = None
        """The latest signal that `on_termination` caught."""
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

    def passed_on_to(self, other: "StopSignal") -> AbstractContextManager[None]:
        return self.interrupting(lambda: other.stop(cast(NightloomError, self.reason)))

    @contextmanager
    def on_termination(self) -> Iterator[None]:
        """Ctrl-C, SIGTERM and SIGHUP stop the work in good order. A second Ctrl-C interrupts."""

        def handle(number: int, _frame: object) -> None:
            if self.reason and number == signal.SIGINT:
                raise KeyboardInterrupt
            self.received = signal.Signals(number)
            self.stop(Signalled(f"Stopped by {self.received.name}."))

        previous = {number: signal.signal(number, handle) for number in _ending_signals()}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def _ending_signals() -> tuple[signal.Signals, ...]:
    if threading.current_thread() is not threading.main_thread():
        return ()
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return (signal.SIGINT, signal.SIGTERM, *(() if is_under_nohup else (signal.SIGHUP,)))
