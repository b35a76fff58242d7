"""The keeper's descendants. On Linux orphans come to the keeper, so none gets away."""

import os
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

PATIENCE_SECONDS = 2


class Children:
    def __init__(self) -> None:
        self._command: subprocess.Popen[bytes] | None = None
        self._groups: set[int] = set()
        self._leader = 0
        self._signalled: set[int] = set()

    def start(self, argv: list[str], cwd: str, env: dict[str, str], output: int) -> None:
        self._command = subprocess.Popen(
            argv, cwd=cwd, env=env, stdout=output, stderr=output, start_new_session=True
        )
        self._leader, self._signalled = self._command.pid, set()
        self._groups.add(self._leader)

    def reap(self) -> int | None:
        """Collect the dead. Returns the command's exit code if it was among them."""
        exit_code = None
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if self._command and ended[0] == self._command.pid:
                    code = os.waitstatus_to_exitcode(ended[1])
                    exit_code = self._command.returncode = code if code >= 0 else 128 - code
                    self._command = None
        self._groups = {group for group in self._groups if _signal(-group, 0)}
        return exit_code

    def signal_command(self, number: int) -> None:
        """Reaches the latest command's processes, also those that an earlier signal orphaned."""
        if self._leader:
            self._signalled |= _family(self._leader) or {-self._leader}
            for process in self._signalled:
                _signal(process, number)

    def kill_all(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and _has_children(self._groups):
            for process in (*(-group for group in self._groups), *_family(os.getpid())):
                if process != os.getpid():
                    _signal(process, signal.SIGKILL)
            time.sleep(0.001)
            self.reap()


def _has_children(groups: set[int]) -> bool:
    with suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        return True
    return bool(groups)


def _signal(process: int, number: int) -> bool:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(process, number)
        return True
    return False


def _family(leader: int) -> set[int]:
    """The processes of a session, and all their descendants. Empty where there is no /proc."""
    children, waiting = defaultdict(list), []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            _, parent, _, session, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            children[int(parent)].append(int(folder.name))
            if leader in (int(session), int(folder.name)):
                waiting.append(int(folder.name))
    family = set()
    while waiting:
        family.add(process := waiting.pop())
        waiting += children.pop(process, [])
    return family
