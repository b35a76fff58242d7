"""Entries that change which model is asked, and what it sees of the log."""

from typing import Literal

from pydantic import Field

from nightloom.session.entries.base import BaseEntry, StoredImage

Method = Literal["snapcompact", "context-full", "handoff"]
SwitchCause = Literal["promotion", "fallback", "last-attempt", "user"]


class ModelSwitch(BaseEntry):
    type: Literal["switch"] = "switch"
    cause: SwitchCause
    previous: str = Field(alias="from")
    to: str
    reason: str

    @property
    def headline(self) -> str:
        return f"{self.cause}: {self.previous} → {self.to} · {self.reason}"


class PreambleChange(BaseEntry):
    """The system prompt and tools from here on. A change voids earlier signed thinking."""

    type: Literal["preamble"] = "preamble"
    digest: str


class Overflow(BaseEntry):
    """The provider refused a request as too large."""

    type: Literal["overflow"] = "overflow"
    model: str
    message: str
    tokens: int
    """The size of the refused request, as estimated here."""
    window: int | None = None
    """The window that the provider named, if it did."""
    request_bytes: int | None = None
    """Set when the request was refused for its bytes, not its tokens."""


class Fold(BaseEntry):
    """Tool output up to the entry `through` is shown as one-line stubs from now on."""

    type: Literal["fold"] = "fold"
    through: int
    reason: str
    keeps_reasoning: bool = False
    """Whether later replies keep their signed reasoning, which not every model allows."""

    @property
    def headline(self) -> str:
        return f"fold: {self.reason}"


class Compaction(BaseEntry):
    """Everything before the entry `first_kept` is replaced by a summary, frames or both."""

    type: Literal["compaction"] = "compaction"
    method: Method
    downgraded_from: Method | None = None
    reason: str
    first_kept: int
    summary: str = ""
    """With frames, this covers what came before them."""
    head: str = ""
    """The start of the archived history, kept as text. The frames and `tail` continue it."""
    frames: tuple[StoredImage, ...] = ()
    tail: str = ""
    files_read: tuple[str, ...] = ()
    files_changed: tuple[str, ...] = ()
    tokens_before: int
    tokens_after: int

    @property
    def headline(self) -> str:
        downgrade = f", downgraded from {self.downgraded_from}" if self.downgraded_from else ""
        sizes = f"{self.tokens_before:,} → {self.tokens_after:,} tokens"
        drawn = f" · {count} frame{'s' * (count > 1)}" if (count := len(self.frames)) else ""
        return f"{self.method}{downgrade}: {sizes}{drawn} · {self.reason}"


ContextEntry = ModelSwitch | PreambleChange | Overflow | Fold | Compaction
