"""A conversation in no provider's format."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from nightloom.records import Json, Record


class ReplyPart(Record):
    native: Json | None = None
    """Signatures and the like: sent back unchanged, and only to the model that made them."""


class Text(ReplyPart):
    type: Literal["text"] = "text"
    text: str


class Reasoning(ReplyPart):
    type: Literal["reasoning"] = "reasoning"
    text: str = ""


class ToolCall(ReplyPart):
    type: Literal["call"] = "call"
    id: str
    name: str
    arguments: Json = Field(default_factory=dict)
    problem: str | None = None
    """Why the arguments could not be read. Such a call is answered with this, never run."""


Part = Annotated[Text | Reasoning | ToolCall, Field(discriminator="type")]
StopReason = Literal["stop", "tool_calls", "length", "refusal"]


class Usage(Record):
    input: int = 0
    """All input tokens, the cached ones included."""
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input=self.input + other.input,
            cache_read=self.cache_read + other.cache_read,
            cache_write=self.cache_write + other.cache_write,
            output=self.output + other.output,
        )


def text_of(parts: tuple[Part, ...]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


def calls_of(parts: tuple[Part, ...]) -> list[ToolCall]:
    return [part for part in parts if isinstance(part, ToolCall)]


@dataclass(frozen=True)
class Completion:
    """What one request brought back."""

    parts: tuple[Part, ...]
    stop: StopReason
    usage: Usage | None


# Messages compare by identity, so that a count or an encoding can be remembered for each.
@dataclass(frozen=True, eq=False)
class Image:
    media_type: str
    data: bytes
    width: int
    height: int


@dataclass(frozen=True, eq=False)
class UserMessage:
    content: tuple[str | Image, ...]


@dataclass(frozen=True, eq=False)
class AssistantMessage:
    parts: tuple[Part, ...]
    model: str | None
    """The model whose reasoning and native fields these are. For any other, they are left out."""


@dataclass(frozen=True, eq=False)
class ToolMessage:
    call_id: str
    tool: str
    text: str
    images: tuple[Image, ...] = ()
    is_error: bool = False


Message = UserMessage | AssistantMessage | ToolMessage


@dataclass(frozen=True, eq=False)
class ToolSpec:
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True, eq=False)
class Preamble:
    """What comes before the messages in a request."""

    system: str
    tools: tuple[ToolSpec, ...] = ()


@dataclass(frozen=True)
class Request:
    preamble: Preamble
    messages: tuple[Message, ...]
    max_tokens: int
    cache_edges: tuple[int, ...] = ()
    """Indexes of up to three messages that end a prefix worth caching."""
    cache_key: str | None = None
    may_call_tools: bool = True
