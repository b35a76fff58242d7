"""A patch as texts before and after, for the rules to read."""

from functools import cached_property
from typing import NamedTuple

from nightloom.workspace.workspace import Workspace


class Edit(NamedTuple):
    path: str
    before: str | None
    after: str | None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Diff:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        differences = workspace.differences()
        before = map(_text, workspace.repository.read([each.old for each in differences]))
        after = map(_text, workspace.repository.read([each.new for each in differences]))
        self.edits = list(map(Edit, (each.path for each in differences), before, after))

    @cached_property
    def files_before(self) -> frozenset[str]:
        return frozenset(self._workspace.repository.files(self._workspace.origin))

    def read_before(self, path: str) -> str:
        return _text(self._workspace.read_at(self._workspace.origin, path)) or ""


def _text(content: bytes | None) -> str | None:
    return None if content is None else content.decode("utf-8-sig", errors="replace")
