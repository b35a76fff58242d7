"""Entries for how a session starts, changes hands and ends."""

from typing import Literal

from pydantic import Field

from nightloom.outcomes import Outcome
from nightloom.records import Json, Record
from nightloom.session.entries.base import BaseEntry, Checkpoint

FORMAT_VERSION = 1
COLLECTOR = "gc"
"""The writer that claims a session to delete it."""


class Start(BaseEntry):
    type: Literal["start"] = "start"
    format: int = FORMAT_VERSION
    session: str
    repo: str
    """An absolute path, or a URL without credentials."""
    in_place: bool = False
    run: str | None = None
    """The fleet run that this session belongs to."""
    model: str
    job: Json
    """The settings that differ from the defaults, without secrets."""


class Claim(BaseEntry):
    """A process took the session. Whoever had it before cannot append again."""

    type: Literal["claim"] = "claim"
    writer: str
    host: str


class Steer(BaseEntry):
    """The user changed settings, or had something more to say."""

    type: Literal["steer"] = "steer"
    settings: Json = Field(default_factory=dict)
    say: str | None = None


class Base(BaseEntry):
    """The commit that the session works on, and what the repository tells agents."""

    type: Literal["base"] = "base"
    commit: str
    branch: str | None = None
    identity: str
    """The same for every clone of a repository."""
    instructions_file: str | None = None
    instructions: str = ""
    left_out: tuple[str, ...] = ()
    """Uncommitted changes in the user's checkout, which a clone does not have."""
    checkpoint: Checkpoint | None = None
    """The uncommitted changes that an in-place session starts from."""


class CheckRun(Record):
    command: str
    exit_code: int | None = None
    """None when it ran out of time."""
    output: str = ""

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def last_words(self) -> str:
        *_, said, ending = ["", *filter(None, map(str.strip, self.output.splitlines()))]
        return f"{ending.strip('[]')}: {said[-200:]}".removesuffix(": ")


class Baseline(BaseEntry):
    """The checks before any change."""

    type: Literal["baseline"] = "baseline"
    is_needed: bool = True
    checks: tuple[CheckRun, ...] = ()
    litter: tuple[str, ...] = ()
    """Paths that `setup` and the checks wrote, which are not the model's change."""


class Verdict(BaseEntry):
    """The harness's judgement of one tree."""

    type: Literal["verdict"] = "verdict"
    tree: str
    changed: bool
    checks: tuple[CheckRun, ...] = ()
    broken_rules: tuple[str, ...] = ()
    checkpoint: Checkpoint | None = None

    @property
    def passed(self) -> bool:
        return not self.broken_rules and all(check.passed for check in self.checks)


class FileChange(Record):
    path: str
    status: Literal["added", "modified", "deleted"]
    added: int = 0
    removed: int = 0


class Patch(BaseEntry):
    """The change so far, kept whatever the outcome."""

    type: Literal["patch"] = "patch"
    tree: str
    blob: str
    files: tuple[FileChange, ...]


class End(BaseEntry):
    type: Literal["end"] = "end"
    outcome: Outcome
    message: str
    branch: str | None = None
    pull_request: str | None = None
