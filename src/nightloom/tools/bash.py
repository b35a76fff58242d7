"""The `bash` tool."""

from pydantic import BaseModel, Field

from nightloom.tools.base import Effect, Tool, ToolContext, ToolOutput


class Arguments(BaseModel):
    command: str
    timeout: float | None = Field(None, ge=0, description="Seconds. Default: the job's limit.")


def _run(arguments: Arguments, context: ToolContext) -> ToolOutput:
    seconds = min(arguments.timeout or context.command_seconds, context.command_seconds)
    done = context.shell.run(arguments.command, cwd=context.workspace, seconds=seconds)
    if done.exit_code == 0:
        return ToolOutput(done.output or "(no output)")
    ending = f"Timed out after {seconds:g} s" if done.timed_out else f"Exit code {done.exit_code}"
    gap = "\n" if done.output and not done.output.endswith("\n") else ""
    return ToolOutput(f"{done.output}{gap}[{ending}]", is_error=True)


BASH = Tool(
    "bash",
    "Run a bash command; returns stdout and stderr together, and the exit code unless it is 0. "
    "Each call is a new shell in the repository root: cd and variables do not carry over. There "
    "is no terminal and no stdin. Search with `git grep -n` and `git ls-files`. Long output is "
    "cut in the middle, so ask narrowly. Write only in the repository, $TMPDIR (use it for "
    "throwaway files) and $HOME. A server started with `cmd >$TMPDIR/log 2>&1 &` keeps running "
    "and later calls reach it on localhost.",
    Arguments,
    _run,
    Effect.ANYTHING,
)
