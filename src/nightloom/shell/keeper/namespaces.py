"""A private view of files, processes and the network, as bubblewrap gives but with no install."""

import fcntl
import os
import signal
import socket
import struct
from contextlib import suppress
from pathlib import Path

from nightloom.shell.keeper.linux import PR_SET_PDEATHSIG, call, prctl
from nightloom.shell.keeper.plan import DEVICES, Mount, Plan

NEW_MOUNTS, NEW_IPC, NEW_USER, NEW_PIDS, NEW_NETWORK = 1 << 17, 1 << 27, 1 << 28, 1 << 29, 1 << 30
MS_BIND, MS_RECURSIVE, MS_PRIVATE = 1 << 12, 1 << 14, 1 << 18
MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, READ_ONLY, NO_DEVICES = 442, -100, 0x8000, 1, 4
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
DEVICE_LINKS = {
    "ptmx": "pts/ptmx",
    "fd": "/proc/self/fd",
    "stdin": "fd/0",
    "stdout": "fd/1",
    "stderr": "fd/2",
}


def enter(plan: Plan) -> None:
    """Returns in a new process, the first of its namespace: when it ends, all the others do."""
    _unshare(NEW_MOUNTS | NEW_IPC | NEW_PIDS | (0 if plan.network else NEW_NETWORK))
    if child := os.fork():
        os.waitpid(child, 0)
        os._exit(0)
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    _arrange_files(plan.mounts)
    if not plan.network:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def _unshare(namespaces: int) -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        call("unshare", namespaces)
    except PermissionError:
        call("unshare", namespaces | NEW_USER)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _arrange_files(mounts: list[Mount]) -> None:
    _mount("none", "/", flags=MS_RECURSIVE | MS_PRIVATE)
    _mount("proc", "/proc", "proc")
    mounts = [*(Mount(device, "read", device) for device in DEVICES), *mounts]
    # Opened first, because the mounts cover one another's sources.
    sources = {}
    for mount in mounts:
        with suppress(FileNotFoundError):
            sources[mount] = os.open(mount.source, os.O_PATH)
    _make_dev()
    for mount, source in sources.items():
        with suppress(FileNotFoundError):
            _place(mount, Path(f"/proc/self/fd/{source}"))
        os.close(source)
    _set_attributes("/", add=READ_ONLY, flags=AT_RECURSIVE)
    for target in ("/dev/shm", *(mount.target for mount in sources if mount.access == "write")):
        _set_attributes(target, remove=READ_ONLY)


def _make_dev() -> None:
    _mount("tmpfs", "/dev", "tmpfs", options="mode=755")
    _mount("devpts", _made("/dev/pts", is_folder=True), "devpts", options="ptmxmode=666")
    _mount("tmpfs", _made("/dev/shm", is_folder=True), "tmpfs")
    for name, target in DEVICE_LINKS.items():
        Path("/dev", name).symlink_to(target)


def _place(mount: Mount, source: Path) -> None:
    target = _made(mount.target, is_folder=source.is_dir())
    if mount.access != "none":
        _mount(str(source), target, flags=MS_BIND | MS_RECURSIVE)
    elif source.is_dir():
        _mount("tmpfs", target, "tmpfs", options="mode=755")
    else:
        _mount("/dev/null", target, flags=MS_BIND)
        _set_attributes(target, add=NO_DEVICES)


def _made(target: str, *, is_folder: bool) -> str:
    path = Path(target)
    if not path.exists():
        (path if is_folder else path.parent).mkdir(parents=True, exist_ok=True)
        if not is_folder:
            path.touch()
    return target


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    call("mount", *map(os.fsencode, (source, target, kind)), flags, options.encode())


def _set_attributes(target: str, add: int = 0, remove: int = 0, flags: int = 0) -> None:
    change = struct.pack("4Q", add, remove, 0, 0)
    call("syscall", MOUNT_SETATTR, AT_FDCWD, os.fsencode(target), flags, change, len(change))
