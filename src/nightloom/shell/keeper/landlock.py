"""File rules, and from version 6 and 9 signals and sockets, enforced by Landlock."""

import os
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nightloom.shell.keeper.linux import call
from nightloom.shell.keeper.plan import DEVICES, FileRules, Plan

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION = PATH_BENEATH = 1

# The version that brought each ability.
ABI_RENAME, ABI_TRUNCATE, ABI_SCOPES, ABI_SOCKETS = 2, 3, 6, 9

EXECUTE, WRITE_FILE, READ_FILE, LIST = 1, 2, 4, 8
TRUNCATE, CONNECT = 1 << 14, 1 << 16
CHANGE_FOLDER = (1 << 14) - (1 << 4)
READ = EXECUTE | READ_FILE | LIST
WRITE = READ | WRITE_FILE | TRUNCATE | CHANGE_FOLDER
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | CONNECT
SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3


def usable_abi() -> int:
    try:
        abi = call("syscall", CREATE_RULESET, None, 0, ASK_VERSION)
    except OSError:
        return 0
    return abi if abi >= ABI_RENAME else 0


def restrict(plan: Plan) -> None:
    """For this thread and all that it starts."""
    abi = plan.landlock_abi
    handled = WRITE if abi >= ABI_TRUNCATE else WRITE & ~TRUNCATE
    handled |= CONNECT if abi >= ABI_SOCKETS else 0
    scopes = SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if abi >= ABI_SCOPES else 0
    attributes = struct.pack("3Q", handled, 0, scopes)
    ruleset = call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in _grants(plan):
        with suppress(FileNotFoundError, PermissionError):
            _allow(ruleset, path, rights & handled)
    call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _grants(plan: Plan) -> Iterator[tuple[str, int]]:
    rules: FileRules = {"/": "read", "/dev": "none", **plan.rules}
    around_hidden = {
        str(parent) for path in rules if rules[path] == "none" for parent in Path(path).parents
    }
    for path, access in rules.items():
        if access == "write":
            yield path, WRITE | CONNECT
        elif access == "read":
            yield from ((part, READ) for part in _visible_parts(path, rules, around_hidden))
    yield from ((path, WRITE) for path in (*DEVICES, "/dev/ptmx", "/dev/pts", "/dev/shm"))
    yield "/etc", LIST  # Programs look through it to learn the distribution.
    if plan.has_namespaces:
        # Hidden folders are empty here, and the host's part of /tmp is mounted read-only.
        yield from (("/", LIST), ("/tmp", WRITE))


def _visible_parts(path: str, rules: FileRules, around_hidden: set[str]) -> Iterator[str]:
    """Landlock only grants, and for all beneath: to hide a path, grant everything beside it."""
    if path not in around_hidden:
        yield path
        return
    with suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            if entry.path not in rules and not entry.is_symlink():
                yield from _visible_parts(entry.path, rules, around_hidden)


def _allow(ruleset: int, path: str, rights: int) -> None:
    file = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        if not stat.S_ISDIR(os.fstat(file).st_mode):
            rights &= FILE_RIGHTS
        call("syscall", ADD_RULE, ruleset, PATH_BENEATH, struct.pack("=Qi", rights, file), 0)
    finally:
        os.close(file)
