"""The MCP servers and Python tools that a job names. Whatever is wrong shows before any spend."""

import fnmatch
import os
import tempfile
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nightloom.agent.checkout import open_shell
from nightloom.agent.prompting import render
from nightloom.agent.session import Session
from nightloom.config.tools import McpServer
from nightloom.errors import BadInput
from nightloom.mcp.repository import FILE, servers_in
from nightloom.session.entries.conversation import Reply
from nightloom.session.excerpts import head_and_tail
from nightloom.shell.environment import inherited_variables
from nightloom.shell.shell import Shell
from nightloom.tools.base import Tool
from nightloom.tools.custom import load_tool, require_extra

if TYPE_CHECKING:
    from nightloom.mcp.launching import Launch

SOURCE = "tools"
MOST_TOOLS = 110
"""With Nightloom's own, within the 128 that OpenAI takes."""
INSTRUCTIONS_CHARS = 2000
WORKSPACE_VARIABLE = "NIGHTLOOM_WORKSPACE"


@dataclass(frozen=True)
class _Server:
    name: str
    settings: McpServer
    is_from_repository: bool


def equip(session: Session) -> list[Tool[Any]]:
    job, places = session.job, _Places(session)
    folder = places.trusted(job.tools_folder) if job.tools_folder else None
    tools = [load_tool(reference, folder) for reference in dict.fromkeys(job.tools)]
    instructions = {}
    if servers := _servers(session):
        with ThreadPoolExecutor(len(servers), "mcp-start") as threads:
            started = threads.map(partial(_start, session, places), servers)
            for server, (offered, text) in zip(servers, started, strict=True):
                tools += offered
                instructions[server.name] = text
    _require_room(session, tools)
    session.equip(SOURCE, tools, render("mcp_servers", instructions=instructions))
    return tools


def _servers(session: Session) -> list[_Server]:
    """Where the job and the repository use one name, the job's server stands."""
    job, workspace = session.job, session.workspace
    content = workspace.read_at(workspace.base, FILE) if job.repo_mcp_servers else None
    named = servers_in(content, overridden=job.mcp_servers.keys()) if content else {}
    servers = [
        _filled_in(session, _Server(name, settings, name not in job.mcp_servers))
        for name, settings in sorted((named | job.mcp_servers).items())
        if not settings.disabled
    ]
    if servers:
        require_extra("mcp", "mcp")
    return servers


def _filled_in(session: Session, server: _Server) -> _Server:
    variables: Mapping[str, str] = os.environ
    if server.is_from_repository:
        variables = inherited_variables(session.job.env, session.secrets)
    variables = {**variables, WORKSPACE_VARIABLE: str(session.workspace.path)}
    session.secrets.add(*server.settings.secrets_from(variables))
    try:
        return _Server(server.name, server.settings.expanded(variables), server.is_from_repository)
    except KeyError as missing:
        fix = "set it, and list it under `env`" if server.is_from_repository else "set it"
        raise BadInput(
            f"The MCP server {server.name} needs the variable {missing.args[0]}: {fix}."
        ) from None


def _start(session: Session, places: "_Places", server: _Server) -> tuple[list[Tool[Any]], str]:
    from nightloom.mcp.connection import Connection, ServerFailure
    from nightloom.mcp.tools import tools_of

    name, settings = server.name, server.settings
    connection = Connection(_launch(session, places, server), settings.start_seconds, session.stop)
    session.resources.callback(connection.close)
    try:
        connection.start()
    except ServerFailure as failure:
        where = f"the repository's {FILE}" if server.is_from_repository else "`mcpServers`"
        message = f"The MCP server {name} {failure}: mend it, or its entry in {where}."
        raise BadInput(session.secrets.mask(message)) from None
    _require_included(server, [tool.name for tool in connection.tools])
    instructions = head_and_tail(session.secrets.mask(connection.instructions), INSTRUCTIONS_CHARS)
    return [*tools_of(name, settings, connection, session.secrets.mask)], instructions


def _launch(session: Session, places: "_Places", server: _Server) -> "Launch":
    from nightloom.mcp.launching import as_child, in_sandbox, over_http

    def own_shell(scratch: Path, pipes: Path) -> Shell:
        sandbox = session.job.sandbox
        writable = {"write": (*sandbox.write, str(pipes))}
        return open_shell(session, scratch, sandbox.model_copy(update=writable))

    settings = server.settings
    if settings.url:
        return partial(over_http, settings)
    if server.is_from_repository:
        return partial(in_sandbox, settings, session.workspace.path, places.new(), own_shell)
    basics = inherited_variables((), session.secrets)
    return partial(as_child, settings, partial(places.trusted, settings.folder), basics)


def _require_included(server: _Server, listed: list[str]) -> None:
    for pattern in server.settings.include_tools:
        if not fnmatch.filter(listed, pattern):
            raise BadInput(
                f"The MCP server {server.name} has no tool `{pattern}`: "
                f"for `includeTools`, choose from {', '.join(sorted(listed))}."
            )


def _require_room(session: Session, tools: list[Tool[Any]]) -> None:
    if len(tools) > MOST_TOOLS:
        raise BadInput(
            f"The job adds {len(tools)} tools, and the limit is {MOST_TOOLS}: "
            "choose among a server's with `includeTools`."
        )
    for name, count in Counter([*session.tools, *(tool.name for tool in tools)]).items():
        if count > 1:
            raise BadInput(f"Two tools have the name {name}: rename one, or its server.")


class _Places:
    """Folders for code that runs outside the sandbox, and so must not be the model's."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def new(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._session.workspace.repository.path.parent))

    def trusted(self, folder: str | None) -> Path:
        """In place, once the model has had a turn, the checkout is swapped for its first state."""
        path, checkout = Path(folder or ".").resolve(), self._session.workspace.path
        if not path.is_dir():
            return self.new()  # The job was written on another machine.
        if path.is_relative_to(checkout) and self._session.log.latest(Reply):
            return self._untouched_copy / path.relative_to(checkout)
        return path

    @cached_property
    def _untouched_copy(self) -> Path:
        workspace, copy = self._session.workspace, self.new() / "checkout"
        commit = workspace.repository.commit(workspace.origin, workspace.base, "Before\n")
        workspace.repository.check_out(copy, commit, None)
        return copy
