"""A real MCP server that lists COUNT tools in pages of ten, in a new order each time."""

import random
import sys

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

names = [f"tool{number:03}" for number in range(int(sys.argv[1]))]
random.shuffle(names)


async def list_tools(_context, params):
    start = int(params.cursor) if params and params.cursor else 0
    tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in names[start:][:10]]
    cursor = str(start + 10) if names[start + 10 :] else None
    return types.ListToolsResult(tools=tools, next_cursor=cursor)


async def main():
    server = Server("paged", on_list_tools=list_tools)
    print("A banner, which is not JSON.", flush=True)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(main)
