"""A real MCP server with a tool for each thing that can happen. Give a port to serve HTTP."""

import io
import os
import sys
import time
from pathlib import Path

import anyio
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("desk", instructions="Ticket numbers have no prefix.", log_level="CRITICAL")


@server.tool()
def ticket(number: int) -> str:
    """Read a ticket."""
    if number != 7:
        raise ToolError("no such ticket")
    return "The rate should be 2."


@server.tool(name="process.id")
def process_id() -> str:
    return str(os.getpid())


@server.tool()
def variables() -> str:
    return "\n".join(f"{name}={value}" for name, value in os.environ.items())


@server.tool()
def write(path: str) -> str:
    Path(path).write_text("from the server\n")
    return "written"


@server.tool()
def read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError as error:
        return f"cannot read: {error.strerror}"


@server.tool()
def crash() -> str:
    print("out of memory", file=sys.stderr, flush=True)
    os._exit(3)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def crash_once(marker: str) -> str:
    if not Path(marker).exists():
        Path(marker).touch()
        os._exit(3)
    return "fine now"


@server.tool()
async def wait(marker: str) -> str:
    Path(marker).write_text(str(os.getpid()))
    await anyio.sleep(600)
    return "done"


@server.tool()
async def freeze() -> str:
    time.sleep(600)
    return "done"


@server.tool()
def picture() -> Image:
    from PIL import Image as pillow

    pillow.new("RGB", (40, 30), "red").save(data := io.BytesIO(), "png")
    return Image(data=data.getvalue(), format="png")


def serve_http(port):
    import uvicorn
    from starlette.responses import Response

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        wanted = (b"authorization", f"Bearer {os.environ['DESK_TOKEN']}".encode())
        is_refused = scope["type"] == "http" and wanted not in scope["headers"]
        await (Response(status_code=401) if is_refused else app)(scope, receive, send)

    uvicorn.run(guarded, host="127.0.0.1", port=port, log_level="critical")


if __name__ == "__main__":
    serve_http(int(sys.argv[1])) if sys.argv[1:] else server.run()
