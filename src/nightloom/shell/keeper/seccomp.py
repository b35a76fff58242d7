"""Socket rules for what neither a network namespace nor this kernel's Landlock covers.

A seccomp filter refuses some calls outright and hands others to `supervise`.
"""

import ctypes
import errno
import fcntl
import ipaddress
import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nightloom.shell.keeper.landlock import ABI_SCOPES, ABI_SOCKETS
from nightloom.shell.keeper.linux import call
from nightloom.shell.keeper.plan import Plan, access_to


class Calls(NamedTuple):
    architecture: int
    seccomp: int
    socket: int
    connect: int
    sendto: int
    sendmsg: int
    sendmmsg: int
    keyctl: int
    io_uring_setup: int = 425


CALLS = {
    "x86_64": Calls(0xC000003E, 317, 41, 42, 44, 46, 307, 250),
    "aarch64": Calls(0xC00000B7, 277, 198, 203, 206, 211, 269, 219),
}
LOAD, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x15, 0x35, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT, SIXTH_ARGUMENT = 0, 4, 16, 56
ALLOW, ASK, FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
X32_CALLS = 0x40000000
SET_FILTER, NEW_LISTENER, WAIT_KILLABLE = 1, 8, 32
RECEIVE, RESPOND, ADD_FILE = 0xC0502100, 0xC0182101, 0x40182103
CONTINUE, ADD_AND_RESPOND = 1, 2
NOTICE = struct.Struct("=QI4xi12x6Q")
MESSAGE_HEADER = struct.Struct("=QI52x")
LONGEST_ADDRESS, MOST_MESSAGES, DNS_PORT = 128, 1024, 53

Instruction = tuple[int, int, int, int]


def install(plan: Plan) -> int | None:
    """Filter this thread and all that it starts. Returns a listener if one must be supervised."""
    machine = os.uname().machine
    if machine not in CALLS:
        raise OSError(f"no system call table for {machine}")
    program = _program(plan, CALLS[machine])
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    asks = (RETURN, 0, 0, ASK) in program
    # Any kernel with a usable Landlock can keep signals from interrupting a call being judged.
    flags = NEW_LISTENER | (WAIT_KILLABLE if plan.landlock_abi else 0) if asks else 0
    listener = call("syscall", CALLS[machine].seccomp, SET_FILTER, flags, header)
    return listener if asks else None


def _shares_forbidden_network(plan: Plan) -> bool:
    return not plan.network and not plan.has_namespaces


def _program(plan: Plan, calls: Calls) -> list[Instruction]:
    def returning(action: int) -> list[Instruction]:
        return [(RETURN, 0, 0, action)]

    def when(value: int, then: list[Instruction]) -> list[Instruction]:
        return [(IF_EQUAL, 0, len(then), value), *then]

    allow, ask, absent = returning(ALLOW), returning(ASK), returning(FAIL | errno.ENOSYS)
    guards_hosts = _shares_forbidden_network(plan)
    internet = ask if guards_hosts else allow
    families = [
        (LOAD, 0, 0, FIRST_ARGUMENT),
        *when(socket.AF_INET, internet),
        *when(socket.AF_INET6, internet),
        *when(socket.AF_UNIX, allow),
        *when(socket.AF_NETLINK, allow),
        *returning(FAIL | errno.EAFNOSUPPORT),
    ]
    program = [(LOAD, 0, 0, ARCHITECTURE), (IF_EQUAL, 1, 0, calls.architecture), *absent]
    program += [(LOAD, 0, 0, NUMBER), (IF_AT_LEAST, 0, 1, X32_CALLS), *absent]
    # A ring makes calls that no filter sees, and the kernel's keyring holds credentials.
    program += when(calls.io_uring_setup, absent) + when(calls.keyctl, absent)
    program += when(calls.socket, families)
    if guards_hosts or plan.landlock_abi < ABI_SOCKETS:
        program += when(calls.connect, ask)
    if guards_hosts:
        program += when(calls.sendmsg, ask) + when(calls.sendmmsg, ask)
        program += when(calls.sendto, [(LOAD, 0, 0, SIXTH_ARGUMENT), *when(0, allow), *ask])
    return program + allow


def supervise(listener: int, plan: Plan) -> None:
    """Answer the filter's questions, for ever."""
    calls = CALLS[os.uname().machine]
    while True:
        # The caller may be interrupted or killed at any point.
        with suppress(FileNotFoundError, InterruptedError):
            notice = bytearray(NOTICE.size)
            fcntl.ioctl(listener, RECEIVE, notice)
            identity, thread, number, *arguments = NOTICE.unpack(notice)
            try:
                if number == calls.socket:
                    _give_loopback_socket(listener, identity, *arguments[:3])
                    continue
                if not Path(f"/proc/self/task/{thread}").exists():
                    for address in _addresses(thread, number, arguments, calls):
                        _check_address(address, thread, plan)
                response = (0, CONTINUE)
            except (OSError, ValueError, OverflowError, struct.error) as error:
                response = (-(getattr(error, "errno", None) or errno.EINVAL), 0)
            fcntl.ioctl(listener, RESPOND, struct.pack("=QqiI", identity, 0, *response))


def _give_loopback_socket(listener: int, identity: int, family: int, kind: int, use: int) -> None:
    """A socket tied to the loopback device stays there, even if its address changes unseen."""
    plain_kind = kind & ~(socket.SOCK_CLOEXEC | socket.SOCK_NONBLOCK)
    is_plain = use in (0, socket.IPPROTO_TCP, socket.IPPROTO_UDP)
    if not is_plain or plain_kind not in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        raise OSError(errno.EPROTONOSUPPORT, "only TCP and UDP")
    with socket.socket(family, kind, use) as made:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        flags = kind & socket.SOCK_CLOEXEC
        request = struct.pack("=Q4I", identity, ADD_AND_RESPOND, made.fileno(), 0, flags)
        fcntl.ioctl(listener, ADD_FILE, request)


def _addresses(thread: int, number: int, arguments: list[int], calls: Calls) -> Iterator[bytes]:
    with Path(f"/proc/{thread}/mem").open("rb", buffering=0) as memory:
        if number == calls.connect:
            places = [(arguments[1], arguments[2])]
        elif number == calls.sendto:
            places = [(arguments[4], arguments[5])]
        else:
            count = 1 if number == calls.sendmsg else min(arguments[2], MOST_MESSAGES)
            headers = os.pread(memory.fileno(), count * MESSAGE_HEADER.size, arguments[1])
            places = list(MESSAGE_HEADER.iter_unpack(headers.ljust(count * MESSAGE_HEADER.size)))
        for start, length in places:
            if start and length:
                yield os.pread(memory.fileno(), min(length, LONGEST_ADDRESS), start)


def _check_address(address: bytes, thread: int, plan: Plan) -> None:
    family = int.from_bytes(address[:2], sys.byteorder)
    if family == socket.AF_UNIX:
        if not _is_own_socket(address[2:].split(b"\0")[0], thread, plan):
            raise OSError(errno.EACCES, "a socket outside the sandbox")
    elif family in (socket.AF_INET, socket.AF_INET6) and _shares_forbidden_network(plan):
        host = ipaddress.ip_address(address[4:8] if family == socket.AF_INET else address[8:24])
        host = getattr(host, "ipv4_mapped", None) or host
        # A resolver on loopback would carry a question to other hosts.
        if (
            not (host.is_loopback or host.is_unspecified)
            or int.from_bytes(address[2:4]) == DNS_PORT
        ):
            raise OSError(errno.ENETUNREACH, "another host")


def _is_own_socket(name: bytes, thread: int, plan: Plan) -> bool:
    if not name:
        return plan.landlock_abi >= ABI_SCOPES or (plan.has_namespaces and not plan.network)
    path = Path(f"/proc/{thread}/cwd", os.fsdecode(name))
    real_path = os.path.realpath(path, strict=True)
    if plan.has_namespaces:
        return not os.statvfs(real_path).f_flag & os.ST_RDONLY
    return access_to(real_path, plan.rules) == "write"
