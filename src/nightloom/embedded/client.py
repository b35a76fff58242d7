"""Prefect's client in this process: its settings, and what it still has to send."""

import concurrent.futures
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from nightloom.stopping import StopSignal

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
CONSOLE_LEVELS = {
    "console": "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL",
    "debug": "PREFECT_LOGGING_HANDLERS_DEBUG_LEVEL",
}
SILENCE_SECONDS = 4
BACKLOG_SECONDS = 300
LONGEST_BACKLOG = 500
CATCH_UP_SECONDS = 60


@contextmanager
def client_settings(environment: Mapping[str, str]) -> Iterator[None]:
    """Apply these settings and a quiet console, whether or not Prefect is imported yet."""
    defaults = NO_TELEMETRY | dict.fromkeys(CONSOLE_LEVELS.values(), "CRITICAL")
    changes = {name: os.environ.get(name, value) for name, value in defaults.items()}
    changes.update(environment)
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    # Otherwise each batch of logs that Prefect cannot send is reported straight to stderr.
    reports_errors, logging.raiseExceptions = logging.raiseExceptions, False
    try:
        with _reloaded_settings():
            _set_console_levels()
            yield
    finally:
        for name in changes:
            os.environ.pop(name, None)
        os.environ.update(before)
        logging.raiseExceptions = reports_errors
        _set_console_levels()


@contextmanager
def _reloaded_settings() -> Iterator[None]:
    """Prefect reads the environment once, on import. This reaches every thread."""
    if "prefect" not in sys.modules:
        yield
        return
    from prefect import context

    before = context.GLOBAL_SETTINGS_CONTEXT
    context.refresh_global_settings_context()
    try:
        yield
    finally:
        context.GLOBAL_SETTINGS_CONTEXT = before


def _set_console_levels() -> None:
    for handler in (*logging.root.handlers, *logging.getLogger("prefect._internal").handlers):
        if handler.name in CONSOLE_LEVELS and type(handler).__module__.startswith("prefect."):
            handler.setLevel(os.environ.get(CONSOLE_LEVELS[handler.name], logging.NOTSET))


def senders() -> list[Any]:
    """The background queues through which Prefect has sent events and logs so far."""
    module = sys.modules.get("prefect._internal.concurrency.services")
    return list(module._active_services) if module else []


def wait_while_behind(stop: StopSignal) -> None:
    """Dozens of busy sessions queue events faster than Prefect's one thread sends them."""
    deadline = time.monotonic() + CATCH_UP_SECONDS
    # The queues are Prefect's internals, and another thread may add one while they are listed.
    with suppress(AttributeError, RuntimeError):
        while time.monotonic() < deadline and _backlog() > LONGEST_BACKLOG:
            stop.sleep(0.25)


def _backlog() -> int:
    return sum(service._queue.qsize() for service in senders())


def send_backlog(server_answers: Callable[[float], bool]) -> bool:
    """Wait for queued events and logs to go out, for as long as the server answers.

    Prefect does this itself when the interpreter exits, but with no time limit: it spends seconds
    on each event that it cannot send. It has no public way to give up.
    """
    sending = {service._drain(at_exit=True): service for service in senders()}
    started = answered = time.monotonic()
    while unfinished := concurrent.futures.wait(sending, timeout=0.5).not_done:
        if server_answers(SILENCE_SECONDS):
            answered = time.monotonic()
        now = time.monotonic()
        if now - answered > SILENCE_SECONDS or now - started > BACKLOG_SECONDS:
            for service in (sending[future] for future in unfinished):
                service._loop.call_soon_threadsafe(_abandon, service)
            concurrent.futures.wait(unfinished, timeout=1)
            return False
    return True


def _abandon(service: Any) -> None:
    with service._queue.mutex:
        service._queue.queue.clear()
    service._queue.put(None)
    service._done_event.set()
