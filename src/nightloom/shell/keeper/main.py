"""The keeper enters the sandbox, serves requests, and ends everything when the harness goes."""

import errno
import os
import select
import signal
import socket
import sys
import threading
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from nightloom.shell.keeper import landlock, linux, namespaces, seccomp, wire
from nightloom.shell.keeper.children import Children
from nightloom.shell.keeper.plan import Mount, Plan


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    plan = Plan(**wire.receive(channel)[0])
    plan = plan._replace(mounts=[Mount(*mount) for mount in plan.mounts])
    if plan.sandbox == "namespaces":
        namespaces.enter(plan)
    if sys.platform == "linux":
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        linux.prctl(linux.PR_SET_DUMPABLE, 0)
        linux.prctl(linux.PR_SET_NAME, b"keeper")  # Out of the way of `pkill python`.
    server = Server(channel)
    # Restrictions bind a thread and what it starts. This one stays outside, where it can
    # supervise the others and where their signals cannot reach.
    listeners: SimpleQueue[int] = SimpleQueue()
    threading.Thread(target=_serve_confined, args=(server, plan, listeners), daemon=True).start()
    seccomp.supervise(listeners.get(), plan)


def _serve_confined(server: "Server", plan: Plan, listeners: SimpleQueue[int]) -> None:
    try:
        if plan.sandbox not in ("none", "sandbox-exec"):
            writable = (Path(path) for path, access in plan.rules.items() if access == "write")
            # Root in a container often works on a checkout that belongs to someone else.
            is_guest = any(path.is_dir() and path.stat().st_uid != 0 for path in writable)
            linux.drop_privileges(keep_file_override=is_guest and os.geteuid() == 0)
            if plan.landlock_abi:
                landlock.restrict(plan)
            if (listener := seccomp.install(plan)) is not None:
                listeners.put(listener)
        server.serve()
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os._exit(0)


class Server:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._children = Children()
        self._signals, wakeup = os.pipe()
        self._discarded: set[int] = set()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    def serve(self) -> None:
        wire.send(self._channel, {})
        try:
            while True:
                self._attend()
        finally:
            self._children.kill_all()

    def _attend(self) -> None:
        poll = select.poll()
        for file in (self._channel.fileno(), self._signals, *self._discarded):
            poll.register(file, select.POLLIN)
        for file, _ in poll.poll():
            if file == self._channel.fileno():
                self._handle(*wire.receive(self._channel))
            elif not os.read(file, 1 << 16):
                self._discarded.remove(file)
                os.close(file)
        if (exit_code := self._children.reap()) is not None:
            wire.send(self._channel, {"exit_code": exit_code})

    def _handle(self, request: dict[str, Any], files: list[int]) -> None:
        match request.pop("do"):
            case "run":
                self._run(request, files[0])
            case "signal":
                self._children.signal_command(request["number"])
            case "discard":
                self._discarded.add(files[0])
            case "open":
                self._open(**request)
            case "kill_all":
                self._children.kill_all()
                wire.send(self._channel, {})

    def _run(self, request: dict[str, Any], output: int) -> None:
        try:
            self._children.start(**request, output=output)
        except (OSError, ValueError) as error:
            os.write(output, f"The command could not be started: {error}\n".encode())
            wire.send(self._channel, {"exit_code": 126})
        finally:
            os.close(output)

    def _open(self, path: str, flags: int) -> None:
        try:
            if flags & os.O_CREAT:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
            file = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
        except (OSError, ValueError) as error:
            wire.send(self._channel, {"errno": getattr(error, "errno", errno.EINVAL)})
        else:
            wire.send(self._channel, {}, [file])
            os.close(file)
