"""The `retain`, `recall` and `reflect` tools."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, Field

from nightloom.config.section import NonBlank
from nightloom.memory.base import MemoryFailure, render
from nightloom.session.entries.memory import MemoryProblem, MemoryStep
from nightloom.stopping import StopSignal
from nightloom.tools.base import Effect, Tool, ToolContext, ToolError, ToolOutput

Search = Callable[[str], str]


class Note(BaseModel):
    content: NonBlank = Field(max_length=10_000, description="A fact that stands by itself.")
    context: str | None = Field(None, max_length=1_000)


class RetainArguments(BaseModel):
    items: list[Note] = Field(min_length=1, max_length=50)


class RecallArguments(BaseModel):
    query: NonBlank


class ReflectArguments(BaseModel):
    query: NonBlank
    context: str | None = None


# The call is in the log, and the next retain takes it from there.
RETAIN = Tool(
    "retain",
    "Keep facts that would save later sessions time: commands, conventions, traps.",
    RetainArguments,
    lambda _arguments, _context: ToolOutput("Noted."),
    Effect.NONE,
)


def memory_tools(recall: Search, reflect: Search, stop: StopSignal) -> tuple[Tool[Any], ...]:
    def ask(step: MemoryStep, search: Search, query: str, context: ToolContext) -> ToolOutput:
        try:
            with context.stop.passed_on_to(stop):
                found = search(context.log.mask(query.encode(errors="replace").decode()))
        except MemoryFailure as failure:
            context.log.append(MemoryProblem(step=step, message=str(failure)))
            raise ToolError("Memory is unavailable. Carry on without it.") from failure
        return ToolOutput(render("answer", memories=found) if found else "Nothing is remembered.")

    def run_recall(arguments: RecallArguments, context: ToolContext) -> ToolOutput:
        return ask("recall", recall, arguments.query, context)

    def run_reflect(arguments: ReflectArguments, context: ToolContext) -> ToolOutput:
        query = "\n\n".join(filter(None, (arguments.query, arguments.context)))
        return ask("reflect", reflect, query, context)

    searching = "Search what earlier sessions learned."
    reflecting = "Get one answer drawn from many memories. Slower than recall."
    return (
        RETAIN,
        Tool("recall", searching, RecallArguments, run_recall, Effect.NONE),
        Tool("reflect", reflecting, ReflectArguments, run_reflect, Effect.NONE),
    )
