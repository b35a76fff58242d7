"""The task that starts a job's MCP servers and loads its Python tools."""

from nightloom.agent.added_tools import equip
from nightloom.agent.session import Session
from nightloom.agent.steps import Finish, next_step
from nightloom.tasks.options import session_task


def add_tools(session: Session) -> None:
    job = session.job
    has_any = job.tools or job.mcp_servers or job.repo_mcp_servers
    if has_any and not isinstance(next_step(session.log, job), Finish):
        start_tools(session)


@session_task("start-tools", lambda _: "start tools")
def start_tools(session: Session) -> None:
    names = [tool.name for tool in equip(session)]
    session.note(f"tools added: {', '.join(names) or 'none'}")
