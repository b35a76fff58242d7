"""What a script is written in: models, steps, and the faults that come before a step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from nightloom.scripted.billing import Usage

Stop = Literal["end", "calls", "length", "refusal", "overflow"]


@dataclass(frozen=True)
class ScriptedModel:
    window: int = 200_000
    vision: bool = True
    max_images: int = 100
    reports_usage: bool = True
    wants_reasoning_back: bool = False  # Chat Completions, as DeepSeek does.
    thinks: bool = True
    """If not, Chat Completions refuses an effort, as Ollama does."""


@dataclass(frozen=True)
class Status:
    """An HTTP error in the vendor's shape. A bare number among the faults means the same."""

    status: int
    message: str = "A scripted fault."
    headers: Mapping[str, str] = field(default_factory=dict)
    code: str = ""


@dataclass(frozen=True)
class Cut:
    """The stream ends halfway through the reply's last call, or its text if it has none."""


@dataclass(frozen=True)
class Stall:
    """The stream stops where `Cut` would end it, and stays open until the client leaves."""

    keep_alive_seconds: float | None = None


@dataclass(frozen=True)
class StreamError:
    """An error event inside a 200, where `Cut` would end the stream."""

    status: int = 529
    message: str = "Overloaded"
    code: str = ""


@dataclass(frozen=True)
class Empty:
    """A finished reply with nothing in it."""


Fault = Status | Cut | Stall | StreamError | Empty


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Mapping[str, Any] | str  # A string goes out as it is, valid JSON or not.
    id: str | None = None
    index: int | Literal["position"] | None = "position"  # Chat Completions; None omits it.


@dataclass(frozen=True)
class Step:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    stop: Stop | None = None  # By default, whatever suits the calls.
    usage: Usage | bool = True  # Report the bill, nothing, or these figures.
    seconds: float = 0  # Before the first byte.
    seconds_between_events: float = 0
    faults: Sequence[Fault | int] = ()


def say(text: str, **options: Any) -> Step:
    return Step(text, **options)


def bash(command: str, **options: Any) -> Step:
    return Step(calls=[Call("bash", {"command": command})], **options)


def call(tool: str, /, **arguments: Any) -> Step:
    return Step(calls=[Call(tool, arguments)])
