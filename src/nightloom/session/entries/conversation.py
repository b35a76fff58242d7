"""Entries for what was said and done."""

from typing import Literal

from nightloom.providers.messages import Part, StopReason
from nightloom.session.entries.base import BaseEntry, Billed, Checkpoint, StoredImage

PromptOrigin = Literal["task", "say", "verdict", "notice"]


class Prompt(BaseEntry):
    """A user message. Those from `task` and `say` are in every later request, word for word."""

    type: Literal["prompt"] = "prompt"
    text: str
    origin: PromptOrigin
    images: tuple[StoredImage, ...] = ()


class Reply(Billed):
    """The model's answer: one turn."""

    type: Literal["reply"] = "reply"
    parts: tuple[Part, ...]
    stop: StopReason


class ToolResult(BaseEntry):
    type: Literal["result"] = "result"
    call_id: str
    tool: str
    text: str
    """As the model sees it, which is head and tail if the output was long."""
    whole: str | None = None
    """The blob with the uncut output."""
    images: tuple[StoredImage, ...] = ()
    is_error: bool = False
    checkpoint: Checkpoint | None = None
    """None when the files are as the previous checkpoint has them."""


class Aside(Billed):
    """A paid request that is not a turn: a summary, a memory, or an answer that was discarded."""

    type: Literal["aside"] = "aside"
    purpose: str
    key: str | None = None
    """A hash of the request. An aside with a key and a text is never asked for again."""
    text: str | None = None


class Attachment(BaseEntry):
    """A file given with the job. The model reads it through `history`."""

    type: Literal["attachment"] = "attachment"
    name: str
    whole: str
    lines: int
    excerpt: str
