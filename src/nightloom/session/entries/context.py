"""Entries that change which model is asked, and what it sees of the log."""

from typing import Literal

from pydantic import Field

from nightloom.session.entries.base import BaseEntry, StoredImage


class ModelSwitch(BaseEntry):
    type: Literal["switch"] = "switch"
    cause: Literal["promotion", "fallback", "user"]
    previous: str = Field(alias="from")
    to: str
    reason: str


class Overflow(BaseEntry):
    """The provider refused a request as too large."""

    type: Literal["overflow"] = "overflow"
    model: str
    message: str
    window: int | None = None
    """The window that the provider named, if it did."""
    too_many_bytes: bool = False


class Fold(BaseEntry):
    """Tool output up to the entry `through` is shown as one-line stubs from now on."""

    type: Literal["fold"] = "fold"
    through: int


class Compaction(BaseEntry):
    """Everything before the entry `first_kept` is replaced by a summary, frames or both."""

    type: Literal["compaction"] = "compaction"
    method: Literal["snapcompact", "context-full", "handoff"]
    downgraded_from: str | None = None
    reason: str
    first_kept: int
    summary: str = ""
    frames: tuple[StoredImage, ...] = ()
    tokens_before: int
    tokens_after: int


ContextEntry = ModelSwitch | Overflow | Fold | Compaction
