"""What a keeper is told to enforce."""

from pathlib import Path
from typing import Literal, NamedTuple

Access = Literal["none", "read", "write"]
FileRules = dict[str, Access]
"""Access by real path. The rule on the nearest parent decides, and the default is to read."""

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")


class Mount(NamedTuple):
    target: str
    access: Access
    source: str


class Plan(NamedTuple):
    rules: FileRules
    mounts: list[Mount]
    """The rules again, parents first, for a sandbox that has namespaces."""
    network: bool
    sandbox: str
    landlock_abi: int

    @property
    def has_namespaces(self) -> bool:
        return self.sandbox in ("namespaces", "bubblewrap")


def access_to(path: str | Path, rules: FileRules) -> Access:
    nearest_first = map(str, (path, *Path(path).parents))
    return next((rules[folder] for folder in nearest_first if folder in rules), "read")
