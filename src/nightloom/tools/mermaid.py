"""The opt-in `render_mermaid` tool."""

from pydantic import BaseModel, Field

from nightloom.errors import BadInput
from nightloom.tools.base import Effect, Tool, ToolContext, ToolError, ToolOutput
from nightloom.wording.diagrams import draw


class Arguments(BaseModel):
    source: str = Field(description="Mermaid source, without a code fence.")


def _render(arguments: Arguments, _context: ToolContext) -> ToolOutput:
    try:
        return ToolOutput(draw(arguments.source))
    except BadInput as problem:
        raise ToolError(str(problem)) from None


RENDER_MERMAID = Tool(
    "render_mermaid",
    "Draw a Mermaid diagram as text, to check it or to put it in a comment or a plain-text file.",
    Arguments,
    _render,
    Effect.NONE,
)
