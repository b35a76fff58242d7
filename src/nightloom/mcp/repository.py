"""The servers that a repository names for itself."""

import json
from collections.abc import Collection

from pydantic import ValidationError

from nightloom.config.files import MAX_BYTES
from nightloom.config.tools import McpServer
from nightloom.errors import BadInput

FILE = ".mcp.json"
MOST_SERVERS = 20


def servers_in(content: bytes, overridden: Collection[str]) -> dict[str, McpServer]:
    """Other programs read this file too, so keys that are unknown here are passed over."""
    try:
        entries = dict(json.loads(content[:MAX_BYTES])["mcpServers"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise _refused("is not JSON of up to 1 MB with `mcpServers` at the top") from None
    if len(entries) > MOST_SERVERS:
        raise _refused(f"names more than {MOST_SERVERS} servers")
    return {name: _server(name, each) for name, each in entries.items() if name not in overridden}


def _server(name: str, entry: object) -> McpServer:
    try:
        return McpServer.model_validate(entry, extra="ignore")
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, (name, *problem["loc"])))
        demand = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        raise _refused(f"is wrong (`{key}` {demand})") from None


def _refused(problem: str) -> BadInput:
    return BadInput(f"The repository's {FILE} {problem}: mend it, or turn `repoMcpServers` off.")
