"""Prefect's own API and UI, arranged for one SQLite file and many concurrent flows."""

import asyncio
from functools import cached_property

from prefect.server.api.server import create_app, create_ui_app
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from nightloom.embedded.recorder import Recorder

READS_SENT_AS_POST = ("/filter", "/count", "/paginate", "/history", "/counts")
READERS = 3  # Each takes a connection, with its own thread and caches.


class EmbeddedApp:
    """Lets one request write at a time.

    Prefect's transactions read before they write, and SQLite fails such a one at once if another
    has written meanwhile. Waiting in line costs nothing, as the server has one thread anyway.
    """

    def __init__(self) -> None:
        self._api = create_app(ephemeral=True)
        self._writing = asyncio.Lock()
        self._reading = asyncio.Semaphore(READERS)
        self._recorder = Recorder(self._writing)

    @cached_property
    def _ui(self) -> ASGIApp:
        """Made on first use, because that copies the UI's files."""
        return create_ui_app(ephemeral=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if scope["type"] == "websocket" and path == "/api/events/in":
            await self._recorder.listen(WebSocket(scope, receive, send))
        elif scope["type"] != "http" or path == "/api/health":
            await self._api(scope, receive, send)
        elif not path.startswith("/api/"):
            await self._ui(scope, receive, send)
        elif scope["method"] == "GET" or path.endswith(READS_SENT_AS_POST):
            if path.startswith("/api/task_runs/") and scope["method"] == "POST":
                await self._recorder.flush()
            async with self._reading:
                await self._api(scope, receive, send)
        else:
            async with self._writing:
                await self._api(scope, receive, send)

    async def close(self) -> None:
        """Record what is left, and let nothing write after that."""
        await self._recorder.flush()
        await self._writing.acquire()
