"""The `give_up` tool. The session, not the tool, acts on the call."""

from pydantic import BaseModel, Field

from nightloom.tools.base import Effect, Tool, ToolOutput


class Arguments(BaseModel):
    reason: str = Field(description="What stands in the way, what you tried, and what would help.")


GIVE_UP = Tool(
    "give_up",
    "End the session as blocked. Only for a task that cannot be done properly here, such as one "
    "that needs missing access or contradicts its checks; then it is better than a false success "
    "or a weakened check. Your changes so far are kept.",
    Arguments,
    lambda _arguments, _context: ToolOutput("The session ends as blocked."),
    Effect.NONE,
)
