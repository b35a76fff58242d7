"""One embedded server per home, which lives for as long as any process uses it.

Three file locks arrange that. The kernel releases them even after SIGKILL.

- `users` is shared by the clients. The server waits to get it alone, and then stops.
- `running` is held by the server.
- `door` lets one client at a time arrive or leave.
"""

import base64
import fcntl
import http.client
import json
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from nightloom.errors import NightloomError
from nightloom.home import home_folder

HOST = "127.0.0.1"
START_SECONDS = 120
RECORD_SECONDS = 30
STOP_SECONDS = 5
# The server may outlive the process that starts it, and has no use for that one's credentials.
INHERITED = ("PYTHON", "LD_LIBRARY_PATH", "DYLD_", "LANG", "LC_", "TZ", "HOME", "PATH", "TMPDIR")


@dataclass(frozen=True)
class EmbeddedServer:
    folder: Path
    port: int
    password: str
    ui_url = None

    @classmethod
    def load(cls, folder: Path) -> "EmbeddedServer":
        return cls(folder, **json.loads((folder / "address.json").read_text()))

    def save(self) -> None:
        path = self.folder / "address.json"
        path.touch(mode=0o600)
        path.write_text(json.dumps({"port": self.port, "password": self.password}))

    @property
    def api_url(self) -> str:
        return f"http://{HOST}:{self.port}/api"

    @property
    def environment(self) -> dict[str, str]:
        environment = {
            "PREFECT_API_URL": self.api_url,
            "PREFECT_API_AUTH_STRING": self.password,
            "PREFECT_HOME": str(self.folder),
            "PREFECT_PROFILE": "ephemeral",
            # Once this server refuses connections, it is gone for good.
            "PREFECT_CLIENT_MAX_RETRIES": os.environ.get("PREFECT_CLIENT_MAX_RETRIES", "1"),
            "PREFECT_CLIENT_CSRF_SUPPORT_ENABLED": "false",
            "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
        }
        if any(name.lower().endswith("_proxy") for name in os.environ):
            direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
            environment["no_proxy"] = direct if direct == "*" else f"{direct or HOST},{HOST}"
        return environment

    def wait_until_ready(self) -> None:
        if not self.answers(START_SECONDS):
            log = self.folder / "server.log"
            cause = "".join(log.read_text(errors="replace").strip().splitlines()[-1:])
            raise NightloomError(
                f"The embedded Prefect server did not start ({cause or 'no answer'}): see {log}, "
                "or delete that folder, which holds the dashboard's history but no session."
            )

    def answers(self, seconds: float) -> bool:
        return self._request("GET", "health", seconds)

    def record_backlog(self) -> bool:
        """The server writes every task run that it was sent before it answers a read of them."""
        return self.answers(STOP_SECONDS) and self._request(
            "POST", "task_runs/count", RECORD_SECONDS
        )

    def _request(self, method: str, path: str, seconds: float) -> bool:
        headers = {"Authorization": f"Basic {base64.b64encode(self.password.encode()).decode()}"}
        connection = http.client.HTTPConnection(HOST, self.port, timeout=seconds)
        try:
            connection.request(method, f"/api/{path}", headers=headers)
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()


@contextmanager
def embedded_server() -> Iterator[EmbeddedServer]:
    """Join this home's server, or start it. Requests wait in its socket until it is ready."""
    folder = home_folder() / "prefect"
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            users = stack.enter_context(open_lock(folder, "users"))
            with _door(folder), open_lock(folder, "running") as running:
                fcntl.flock(users, fcntl.LOCK_SH)
                reaper = _start(folder, running) if _try_lock(running) else None
                server = EmbeddedServer.load(folder)
        except OSError as error:
            raise NightloomError(
                f"The embedded Prefect server cannot start in {folder} ({error.strerror}): "
                "set NIGHTLOOM_HOME to a folder that you can write."
            ) from error
        stack.callback(_leave, folder, users, reaper)
        yield server


def open_lock(folder: Path, name: str) -> IO[bytes]:
    return (folder / f"{name}.lock").open("a+b")


@contextmanager
def _door(folder: Path) -> Iterator[None]:
    with open_lock(folder, "door") as door:
        fcntl.flock(door, fcntl.LOCK_EX)
        yield


def _try_lock(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _start(folder: Path, running: IO[bytes]) -> threading.Thread:
    """Hand a listening socket and the `running` lock to a new server."""
    listener = socket.create_server((HOST, 0), backlog=1024)
    with listener, (folder / "server.log").open("wb") as log:
        password = f"nightloom:{secrets.token_urlsafe(24)}"
        EmbeddedServer(folder, listener.getsockname()[1], password).save()
        descriptors = (listener.fileno(), running.fileno())
        inherited = {name: os.environ[name] for name in os.environ if name.startswith(INHERITED)}
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.main", *map(str, descriptors)],
            cwd=folder,
            env=inherited | {"MALLOC_ARENA_MAX": "1"},  # Or each database thread hoards memory.
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=descriptors,
            start_new_session=True,
        )
    reaper = threading.Thread(target=process.wait, daemon=True)
    reaper.start()
    return reaper


def _leave(folder: Path, users: IO[bytes], reaper: threading.Thread | None) -> None:
    """The last client to leave waits for the server to stop."""
    if not folder.exists():
        return
    with _door(folder), open_lock(folder, "running") as running:
        is_last = _try_lock(users)
        fcntl.flock(users, fcntl.LOCK_UN)
        deadline = time.monotonic() + STOP_SECONDS
        while is_last and time.monotonic() < deadline and not _try_lock(running):
            time.sleep(0.01)
    if is_last and reaper:
        reaper.join(1)
