"""What all decoders share: from events to a completion, or to the reason why there is none."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import from_json

from nightloom.providers.errors import Failure, failure, vendor_failure
from nightloom.providers.messages import (
    Completion,
    Part,
    Reasoning,
    StopReason,
    Text,
    ToolCall,
    Usage,
    calls_of,
    text_of,
)
from nightloom.providers.model import Model
from nightloom.records import Json

_SURPRISES = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


@dataclass
class Draft:
    """A part that is still arriving. For a call, the fragments are its arguments."""

    kind: Literal["text", "reasoning", "call"]
    fragments: list[str] = field(default_factory=list)
    native: Json = field(default_factory=dict)
    id: str = ""
    name: str = ""

    @property
    def text(self) -> str:
        # Joins surrogate pairs that were split between fragments, and replaces lone ones.
        joined = "".join(self.fragments)
        return joined.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def finish(self) -> Part:
        native = self.native or None
        if self.kind == "text":
            return Text(text=self.text, native=native)
        if self.kind == "reasoning":
            return Reasoning(text=self.text, native=native)
        arguments, problem = _read_arguments(self.text)
        if not self.name:
            problem = "The call names no tool."
        name = self.name or "unnamed"
        return ToolCall(id=self.id, name=name, arguments=arguments, problem=problem, native=native)


def _read_arguments(text: str) -> tuple[Json, str | None]:
    try:
        value = from_json(text.strip() or "{}", allow_inf_nan=False)
    except ValueError as error:
        return {}, f"The arguments are not valid JSON ({error})."
    return (value, None) if isinstance(value, dict) else ({}, "The arguments are no JSON object.")


def as_json_text(arguments: Any) -> str:
    """Some servers send arguments as a value, not as the text of one."""
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class Decoder(ABC):
    def __init__(self, model: Model) -> None:
        self.model = model
        self.drafts: list[Draft] = []
        self.usage: Usage | None = None
        self.stop: StopReason | None = None
        """Set once the provider has said that the reply is whole."""
        self._unreadable = False

    @abstractmethod
    def read(self, event: Json) -> bool:
        """Take in one event. True if it brought something new."""

    def feed(self, data: str) -> bool:
        """Take in the data of one event. True if it brought something new."""
        if data == "[DONE]":
            return self.read_sentinel()
        if not data.lstrip().startswith("{"):
            return False
        try:
            event = json.loads(data)
            if event.get("error") or event.get("type") == "error":
                self.read_failed(event)
                raise vendor_failure(self.model, 200, event)
            return self.read(event)
        except _SURPRISES:
            self._unreadable = True
            return False

    def read_sentinel(self) -> bool:
        return False

    def read_failed(self, event: Json) -> None:  # noqa: B027
        """Take what was billed from an error event."""

    def finish(self) -> Completion:
        if self.stop is None:
            raise failure(self.model, Failure.TRANSIENT, "the stream ended early")
        try:
            parts = self._parts()
        except _SURPRISES:
            parts, self._unreadable = (), True
        if self._unreadable:
            raise failure(self.model, Failure.TRANSIENT, "the stream held an unreadable event")
        if self.stop in ("length", "refusal"):
            return Completion(parts, self.stop, self.usage)
        if not calls_of(parts) and not text_of(parts).strip():
            raise failure(self.model, Failure.TRANSIENT, "the reply was empty")
        if self.stop == "tool_calls" and not calls_of(parts):
            raise failure(self.model, Failure.TRANSIENT, "the reply's tool call was missing")
        return Completion(parts, "tool_calls" if calls_of(parts) else "stop", self.usage)

    def _parts(self) -> tuple[Part, ...]:
        parts: list[Part] = []
        for draft in self.drafts:
            part = draft.finish()
            if isinstance(part, ToolCall):
                is_cut = self.stop == "length" and (part.problem or not part.arguments)
                if not is_cut and self.stop != "refusal":
                    parts.append(part)
            elif part.text or part.native:
                parts.append(part)
        return tuple(parts)


def openai_usage(counts: Json, input_name: str, output_name: str) -> Usage:
    details = counts.get(f"{input_name}_details") or {}
    return Usage(
        input=counts.get(input_name) or 0,
        cache_read=details.get("cached_tokens") or counts.get("prompt_cache_hit_tokens") or 0,
        cache_write=details.get("cache_write_tokens") or 0,
        output=counts.get(output_name) or 0,
    )
