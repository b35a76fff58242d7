"""The pieces of a context. Each remembers its size and its message, so that no turn redoes them."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property

from nightloom.context.images import load_image
from nightloom.context.vocabulary import count_tokens
from nightloom.providers.messages import (
    AssistantMessage,
    Image,
    Message,
    Part,
    Reasoning,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from nightloom.session.entries.base import StoredImage
from nightloom.session.entries.conversation import ToolResult
from nightloom.session.log import SessionLog
from nightloom.session.views import folded

BYTES_PER_TOKEN = 4
FRAMING_TOKENS = 6
UNSEEN_IMAGE = "[An image is left out, because this model reads only text.]"


@dataclass(frozen=True, eq=False)
class Item:
    id: int
    """The entry that it comes from."""
    bare: Message
    """The message without its images."""
    images: tuple[StoredImage, ...] = ()
    turn: int = 0
    is_pinned: bool = False
    output_tokens: int = 0
    """What a reply with signed reasoning was billed: all of it returns as input, text or not."""
    call: ToolCall | None = None
    """For a result, the call that it answers."""
    result: ToolResult | None = None
    """For a result that is not folded, its entry."""
    _with_images: dict[bool, Message] = field(default_factory=dict, init=False)

    @cached_property
    def text_bytes(self) -> int:
        return len(text_in(self.bare).encode())

    @cached_property
    def rough_tokens(self) -> int:
        return max(self.text_bytes // BYTES_PER_TOKEN, self.output_tokens) + FRAMING_TOKENS

    @cached_property
    def counted_tokens(self) -> int:
        return max(count_tokens(text_in(self.bare)), self.output_tokens) + FRAMING_TOKENS

    def message(self, log: SessionLog, vision: bool) -> Message:
        if not self.images:
            return self.bare
        if vision not in self._with_images:
            images = tuple(load_image(log, image) for image in self.images) if vision else ()
            self._with_images[vision] = _attach(self.bare, images)
        return self._with_images[vision]

    @cached_property
    def _stub(self) -> "Item | None":
        if self.result and (stub := folded(self.result)) is not self.result:
            return replace(self, bare=tool_message(stub), images=(), result=None)
        return None

    def folded(self) -> "Item":
        return self._stub or self

    @cached_property
    def _without_reasoning(self) -> "Item | None":
        if not isinstance(self.bare, AssistantMessage) or not self.bare.model:
            return None
        if not any(part.native or isinstance(part, Reasoning) for part in self.bare.parts):
            return None
        return replace(self, bare=AssistantMessage(self.bare.parts, None), output_tokens=0)

    def unsigned(self) -> "Item":
        """Without the reasoning, whose signature holds only while all before it is unchanged."""
        return self._without_reasoning or self


def tool_message(result: ToolResult) -> ToolMessage:
    return ToolMessage(result.call_id, result.tool, result.text, is_error=result.is_error)


def text_in(message: Message) -> str:
    """All the text of a message that a model is billed for."""
    match message:
        case UserMessage(content=content):
            return "\n".join(block for block in content if isinstance(block, str))
        case AssistantMessage(parts=parts, model=model):
            sent = (part for part in parts if model or not isinstance(part, Reasoning))
            return "\n".join(map(text_in_part, sent))
        case ToolMessage(text=text):
            return text


def text_in_part(part: Part) -> str:
    if isinstance(part, ToolCall):
        return f"{part.name} {json.dumps(part.arguments, ensure_ascii=False)}"
    return part.text


def images_in(message: Message) -> tuple[Image, ...]:
    if isinstance(message, UserMessage):
        return tuple(block for block in message.content if isinstance(block, Image))
    return message.images if isinstance(message, ToolMessage) else ()


def _attach(message: Message, images: tuple[Image, ...]) -> Message:
    if isinstance(message, UserMessage):
        return UserMessage(message.content + (images or (UNSEEN_IMAGE,)))
    assert isinstance(message, ToolMessage)
    text = message.text if images else f"{message.text}\n{UNSEEN_IMAGE}"
    return replace(message, text=text, images=images)
