"""Prefect inside a program of the user's, which may have its own flows, settings and logging."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from nightloom.embedded import pointed_at
from nightloom.embedded.configured import ConfiguredServer, configured_url, has_settings_here
from nightloom.embedded.shared import embedded_server


class _SharedServer:
    """Prefect's settings belong to the process, so threads share one use of a server."""

    def __init__(self) -> None:
        self._lock, self._stack, self._users = threading.Lock(), ExitStack(), 0

    @contextmanager
    def in_use(self) -> Iterator[Callable[[], None]]:
        """Gives a function that waits until the server is ready."""
        if is_in_flow():
            yield lambda: None
            return
        with self._lock:
            if not self._users:
                self._wait_until_ready = self._stack.enter_context(_server())
            self._users += 1
        try:
            yield self._wait_until_ready
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._stack.close()


server_of_program = _SharedServer().in_use


def is_in_flow() -> bool:
    if "prefect.flow_engine" not in sys.modules:
        return False
    from prefect.context import FlowRunContext

    return FlowRunContext.get() is not None


@contextmanager
def _server() -> Iterator[Callable[[], None]]:
    """With a server of the program's own, its settings and its console are left as they are."""
    with ExitStack() as stack:
        is_imported = "prefect" in sys.modules
        if not is_imported:
            stack.enter_context(_log_handlers_kept())
        if url := _api_url():
            yield ConfiguredServer(url).wait_until_ready
            return
        if not is_imported:
            stack.callback(_forget_embedded_settings)
        server = stack.enter_context(embedded_server())
        stack.enter_context(pointed_at(server))
        yield server.wait_until_ready


def _api_url() -> str | None:
    """Prefect itself is asked only where it may know better, as it is slow to import."""
    if "prefect" not in sys.modules and not has_settings_here():
        return configured_url()
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


@contextmanager
def _log_handlers_kept() -> Iterator[None]:
    """Importing Prefect configures logging, which closes every handler that `logging` knows of."""
    known: list[Any] = vars(logging)["_handlerList"]
    hidden, known[:] = known[:], []
    try:
        yield
    finally:
        known[:0] = hidden


def _forget_embedded_settings() -> None:
    """Prefect keeps the settings that it was imported with."""
    if context := sys.modules.get("prefect.context"):
        context.refresh_global_settings_context()
