"""The sandboxes that there are, and which of them this machine allows."""

import heapq
import json
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from nightloom.config.job import SandboxSettings
from nightloom.errors import BadInput
from nightloom.shell.keeper import landlock
from nightloom.shell.keeper.client import Keeper
from nightloom.shell.keeper.plan import FileRules, Mount, Plan, access_to

TMP = Path("/tmp")
MOST_TMP_ENTRIES = 200

_choosing = threading.Lock()


@dataclass(frozen=True)
class Sandbox:
    kind: Literal["namespaces", "bubblewrap", "landlock", "sandbox-exec", "none"]
    landlock_abi: int = 0

    @property
    def has_private_tmp(self) -> bool:
        return self.kind in ("namespaces", "bubblewrap")

    @property
    def description(self) -> str:
        version = f"Landlock ABI {self.landlock_abi}"
        if self.kind == "landlock":
            return f"{version} with a socket filter"
        return f"{self.kind} with {version}" if self.landlock_abi else self.kind

    def make_tmpdir(self, tmp: Path) -> Path:
        """Not /tmp itself, where the host's read-only entries take names that tools would use."""
        if not self.has_private_tmp:
            return tmp
        (tmp / tmp.name).mkdir()
        return TMP / tmp.name

    def start(self, rules: FileRules, tmp: Path, *, network: bool) -> Keeper:
        """`tmp` is a new, empty folder. It becomes /tmp where the sandbox can do that."""
        if self.kind == "landlock":
            _refuse_hidden_in_writable(rules)
        if self.has_private_tmp:
            mounts = _mounts(rules, tmp)
        else:
            mounts, rules = [], {**rules, str(tmp): "write"}
        plan = Plan(rules, mounts, network, self.kind, self.landlock_abi)
        wrap = {"bubblewrap": _bubblewrap, "sandbox-exec": _sandbox_exec}.get(self.kind)
        return Keeper(plan, wrap(plan) if wrap else [])


def choose_sandbox(settings: SandboxSettings) -> Sandbox:
    if settings.mode == "none":
        return Sandbox("none")
    with _choosing:
        return _first_that_works(settings.network)


@cache
def _first_that_works(network: bool) -> Sandbox:
    reasons = []
    for sandbox in _candidates():
        with tempfile.TemporaryDirectory() as tmp:
            try:
                sandbox.start({}, Path(tmp), network=network).close()
            except OSError as error:
                reasons.append(f"{sandbox.kind}: {error}")
            else:
                return sandbox
    raise BadInput(
        f"No sandbox works on this machine ({'; '.join(reasons) or sys.platform}): use Linux 6.2 "
        "or newer with Landlock, allow user namespaces, install bubblewrap, or set "
        "`sandbox.mode: none` to run commands with all your rights."
    )


def _candidates() -> Iterator[Sandbox]:
    if sys.platform == "darwin":
        yield Sandbox("sandbox-exec")
    elif sys.platform == "linux":
        abi = landlock.usable_abi()
        yield Sandbox("namespaces", abi)
        if shutil.which("bwrap"):
            yield Sandbox("bubblewrap", abi)
        if abi >= landlock.ABI_TRUNCATE:
            yield Sandbox("landlock", abi)


def _refuse_hidden_in_writable(rules: FileRules) -> None:
    for path, access in rules.items():
        if access == "none" and access_to(Path(path).parent, rules) == "write":
            raise BadInput(
                f"{path} must be hidden from commands but lies in a folder that they write, which "
                "Landlock alone cannot do: move it elsewhere, or allow user namespaces."
            )


def _mounts(rules: FileRules, tmp: Path) -> list[Mount]:
    """The host's files in /tmp stay readable inside the private one."""
    in_tmp: FileRules = {
        path: "read" for path in _newest_in_tmp() if access_to(path, rules) == "read"
    }
    rules = in_tmp | rules
    mounts = [] if str(TMP) in rules else [Mount(str(TMP), "write", str(tmp))]
    for path, access in sorted(rules.items()):
        is_covered = access == "none" and access_to(Path(path).parent, rules) == "none"
        if not is_covered and os.path.exists(path):  # noqa: PTH110 (pathlib raises when refused)
            mounts.append(Mount(path, access, path))
    return mounts


def _newest_in_tmp() -> list[str]:
    entries = []
    for entry in os.scandir(TMP):
        with suppress(OSError):
            if entry.is_dir(follow_symlinks=False) or entry.is_file(follow_symlinks=False):
                entries.append((entry.stat().st_mtime, entry.path))
    return [path for _, path in heapq.nlargest(MOST_TMP_ENTRIES, entries)]


def _bubblewrap(plan: Plan) -> list[str]:
    argv = [shutil.which("bwrap") or "bwrap", "--unshare-pid", "--unshare-ipc", "--as-pid-1"]
    argv += [] if plan.network else ["--unshare-net"]
    argv += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    emptied = []
    for target, access, source in plan.mounts:
        if access != "none":
            argv += ["--dev-bind-try" if access == "write" else "--ro-bind-try", source, target]
        elif Path(target).is_dir():
            argv += ["--tmpfs", target]
            emptied += ["--remount-ro", target]
        else:
            argv += ["--ro-bind", "/dev/null", target]
    return [*argv, *emptied, "--"]


def _sandbox_exec(plan: Plan) -> list[str]:
    """In a profile the last matching line decides, so parents come first."""
    lines = [
        "(version 1) (allow default) (deny file-write* network-outbound appleevent-send lsopen)",
        "(deny signal process-info*) (allow signal process-info* (target same-sandbox))",
        '(deny mach-lookup (global-name "com.apple.SecurityServer"))',
        '(allow file-write* (regex #"^/dev/(null|zero|tty|ptmx|ttys[0-9]+|fd/[0-9]+)$"))',
    ]
    if plan.network:
        lines.append('(allow network-outbound (remote ip) (path "/private/var/run/mDNSResponder"))')
    else:
        lines.append('(allow network-outbound (remote ip "localhost:*"))')
    verdicts = {
        "none": "deny file-read-data file-write*",
        "read": "allow file-read-data",
        "write": "allow file-read-data file-write* network-outbound",
    }
    for path, access in sorted(plan.rules.items()):
        lines.append(f"({verdicts[access]} (subpath {json.dumps(path, ensure_ascii=False)}))")
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(lines)]
