"""What a tool is."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from nightloom.providers.messages import Image, ToolSpec
from nightloom.records import Json
from nightloom.session.log import SessionLog
from nightloom.stopping import StopSignal

if TYPE_CHECKING:
    from nightloom.shell.shell import Shell

A = TypeVar("A", bound=BaseModel)


class ToolError(Exception):
    """The call failed in a way that the model should hear about and can work around."""


class Effect(Enum):
    NONE = auto()
    """Changes nothing, so it needs no checkpoint and is safe to run again."""
    FILES = auto()
    """Changes only the workspace, so it is safe to run again on the restored files."""
    ANYTHING = auto()
    """Never run twice: after a crash the model is told that it was interrupted."""


@dataclass(frozen=True)
class ToolContext:
    workspace: Path
    shell: "Shell"
    log: SessionLog
    stop: StopSignal
    vision: bool
    command_seconds: float
    output_chars: int
    """Longer output is cut to head and tail, so a tool that pages should stay within this."""


@dataclass(frozen=True)
class ToolOutput:
    text: str
    images: tuple[Image, ...] = ()
    is_error: bool = False


@dataclass(frozen=True)
class Tool(Generic[A]):
    name: str
    description: str
    arguments: type[A]
    run: Callable[[A, ToolContext], ToolOutput]
    effect: Effect = Effect.ANYTHING

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, _compact(self.arguments.model_json_schema()))

    def call(self, arguments: Json, context: ToolContext) -> ToolOutput:
        try:
            parsed = self.arguments.model_validate(arguments)
        except ValidationError as error:
            problems = "; ".join(
                f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
                for problem in error.errors()
            )
            return ToolOutput(f"Nothing was run. Bad arguments: {problems}.", is_error=True)
        try:
            return self.run(parsed, context)
        except ToolError as error:
            return ToolOutput(str(error), is_error=True)


def _compact(schema: Any) -> Any:
    """Drop pydantic's titles and nullable unions: every request pays for them."""
    if isinstance(schema, list):
        return [_compact(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {
        key: _compact(value)
        for key, value in schema.items()
        if not (key == "title" and isinstance(value, str)) and value is not None
    }
    match kept.get("anyOf"):
        case [dict(only), {"type": "null"}]:
            del kept["anyOf"]
            return only | kept
    return kept
