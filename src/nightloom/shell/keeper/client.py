"""The harness's handle on a keeper. One thread uses it at a time."""

import os
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import nightloom
from nightloom.shell.keeper import wire
from nightloom.shell.keeper.plan import Plan
from nightloom.stopping import StopSignal

IMPORT_ROOT = Path(nightloom.__file__).parents[1]
START = (
    "import sys; sys.path.append(sys.argv[2]); from nightloom.shell.keeper.main import main; main()"
)
REPLY_SECONDS = 60
GRACE_SECONDS = 1
LATE_OUTPUT_SECONDS = 0.05
STOP_POLL_SECONDS = 0.1
EXIT_SECONDS = 3


class Keeper:
    def __init__(self, plan: Plan, wrapper: Sequence[str]) -> None:
        """Raises OSError, with the reason, if the sandbox cannot be entered."""
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(REPLY_SECONDS)
        python = [str(Path(sys.executable).resolve()), "-I", "-S", "-X", "utf8", "-c", START]
        with theirs:
            self._process = subprocess.Popen(
                [*wrapper, *python, str(theirs.fileno()), str(IMPORT_ROOT.resolve())],
                cwd="/",
                env={name: os.environ[name] for name in {"LD_LIBRARY_PATH"} & set(os.environ)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        assert self._process.stderr
        with self._process.stderr as complaints:
            try:
                self._ask(plan._asdict())
            except OSError as error:
                reasons = complaints.read().decode(errors="replace").splitlines() or [str(error)]
                raise OSError(reasons[-1]) from error

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def run(
        self,
        command: dict[str, Any],
        seconds: float,
        stop: StopSignal,
        on_output: Callable[[bytes], None],
    ) -> int | None:
        """Returns the exit code, or None if the command had to be ended."""
        reader, writer = os.pipe()
        try:
            with os.fdopen(writer, "wb"):
                wire.send(self._channel, {"do": "run", **command}, [writer])
            with selectors.DefaultSelector() as selector:
                selector.register(reader, selectors.EVENT_READ, on_output)
                selector.register(self._channel, selectors.EVENT_READ)
                exit_code = self._wait(selector, seconds, stop)
                if exit_code is None:
                    self._end_command(selector)
                selector.unregister(self._channel)
                self._wait(selector, LATE_OUTPUT_SECONDS)
                if selector.get_map() and self.is_alive:
                    # A server left in the background would die of SIGPIPE at its next log line.
                    wire.send(self._channel, {"do": "discard"}, [reader])
            return exit_code
        except BaseException:
            self.close()
            raise
        finally:
            os.close(reader)

    def open(self, path: Path, flags: int) -> int:
        reply, files = self._ask({"do": "open", "path": str(path), "flags": flags})
        if not files:
            raise OSError(reply["errno"], os.strerror(reply["errno"]))
        return files[0]

    def kill_all(self) -> None:
        with suppress(OSError):
            self._ask({"do": "kill_all"})

    def close(self) -> None:
        self._channel.close()
        try:
            self._process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def hang_up(self) -> None:
        """Make the keeper end everything. Safe while another thread waits for a command."""
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)

    def _ask(self, request: dict[str, Any]) -> tuple[dict[str, Any], list[int]]:
        try:
            wire.send(self._channel, request)
            return wire.receive(self._channel)
        except BaseException:
            self.close()
            raise

    def _end_command(self, selector: selectors.BaseSelector) -> None:
        wire.send(self._channel, {"do": "signal", "number": signal.SIGTERM})
        has_ended = self._wait(selector, GRACE_SECONDS) is not None
        wire.send(self._channel, {"do": "signal", "number": signal.SIGKILL})
        if not has_ended and self._wait(selector, GRACE_SECONDS) is None:
            self.hang_up()
            self._process.kill()
            self._process.wait()

    def _wait(
        self, selector: selectors.BaseSelector, seconds: float, stop: StopSignal | None = None
    ) -> int | None:
        """Pass output on until the exit code comes, time runs out or nothing is left to watch."""
        deadline = time.monotonic() + seconds
        while selector.get_map() and not (stop and stop.reason):
            left = deadline - time.monotonic()
            for key, _ in selector.select(min(left, STOP_POLL_SECONDS)):
                if key.fileobj is self._channel:
                    return int(wire.receive(self._channel)[0]["exit_code"])
                if chunk := os.read(key.fd, 1 << 20):
                    key.data(chunk)
                else:
                    selector.unregister(key.fd)
            if left <= 0:
                break
        return None
