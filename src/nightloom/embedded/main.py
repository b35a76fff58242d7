"""The embedded server's process. It runs in its data folder; `shared` starts it."""

import asyncio
import fcntl
import gc
import os
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from nightloom.embedded.client import NO_TELEMETRY
from nightloom.embedded.shared import RECORD_SECONDS, EmbeddedServer, open_lock

# Nothing is scheduled or automated here, and `recorder` takes the place of the event services.
UNUSED_SERVICES = (
    "CANCELLATION_CLEANUP",
    "EVENT_PERSISTER",
    "PAUSE_EXPIRATIONS",
    "TASK_RUN_RECORDER",
    "TRIGGERS",
)
SETTINGS = {
    **NO_TELEMETRY,
    **{f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in UNUSED_SERVICES},
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_LOG_RETRYABLE_ERRORS": "true",
    "PREFECT_SERVER_UI_API_URL": "/api",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}


class Lifetime:
    """Ends the process once no client is left, even if it is still starting."""

    def __init__(self, folder: Path, running: int) -> None:
        self.before_exit: Callable[[], object] = lambda: None
        self._users = open_lock(folder, "users")
        self._running = running
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> NoReturn:
        fcntl.flock(self._users, fcntl.LOCK_EX)
        try:
            self.before_exit()
        finally:
            # Released ahead of `users`, or a waiting client could join a server that is gone.
            os.close(self._running)
            os._exit(0)


async def serve(folder: Path, listener: socket.socket, lifetime: Lifetime) -> None:
    import uvicorn

    from nightloom.embedded.app import EmbeddedApp
    from nightloom.embedded.database import prepare_database

    await prepare_database(folder / "prefect.db")
    app, loop = EmbeddedApp(), asyncio.get_running_loop()
    lifetime.before_exit = lambda: asyncio.run_coroutine_threadsafe(app.close(), loop).result(
        RECORD_SECONDS
    )
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="on",
        timeout_keep_alive=60,
        timeout_graceful_shutdown=1,
        ws_ping_interval=None,
        ws_per_message_deflate=False,
    )
    gc.freeze()
    gc.enable()
    await uvicorn.Server(config).serve([listener])


def main() -> None:
    gc.disable()  # Imports make no garbage worth the time that looking for it takes.
    listener, running = map(int, sys.argv[1:])
    folder = Path.cwd()
    lifetime = Lifetime(folder, running)
    os.environ.update(
        SETTINGS,
        PREFECT_HOME=str(folder),
        PREFECT_SERVER_API_AUTH_STRING=EmbeddedServer.load(folder).password,
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(folder / "ui"),
    )
    asyncio.run(serve(folder, socket.socket(fileno=listener), lifetime))


if __name__ == "__main__":
    main()
