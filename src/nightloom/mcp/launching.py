"""The ways to reach a server: over HTTP, as a child process, or inside the sandbox."""

import os
import shlex
import tempfile
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from pathlib import Path
from typing import Any

import httpx2
from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from nightloom.config.tools import McpServer
from nightloom.shell.shell import Shell

Complain = Callable[[str], None]
"""Takes whatever may explain a failure: the end of stderr, or an HTTP status."""
Launch = Callable[[Complain], AbstractAsyncContextManager[Any]]

STDERR_BYTES = 20_000
A_WEEK = 7 * 24 * 3600
# A background job's stdin is /dev/null, unless it is handed over on another descriptor.
RELAY = "exec 3<&0; cat <&3 >to-server & exec cat from-server"


@asynccontextmanager
async def over_http(server: McpServer, complain: Complain) -> AsyncIterator[Any]:
    async def notice(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            complain(f"HTTP {response.status_code}" if response.is_error else "")

    async with (
        httpx2.AsyncClient(
            headers=server.headers, timeout=None, event_hooks={"response": [notice]}
        ) as http,
        streamable_http_client(
            server.url or "", http_client=http, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def as_child(
    server: McpServer, folder: Callable[[], Path], basics: dict[str, str], complain: Complain
) -> AsyncIterator[Any]:
    parameters = StdioServerParameters(
        command=server.command or "",
        args=list(server.args),
        env=basics | server.env,
        cwd=folder() / server.cwd,
    )
    with tempfile.TemporaryFile("a+", errors="replace") as stderr:
        try:
            async with stdio_client(parameters, stderr) as streams:
                yield streams
        finally:
            stderr.seek(max(0, os.fstat(stderr.fileno()).st_size - STDERR_BYTES))
            complain(stderr.read())


@asynccontextmanager
async def in_sandbox(
    server: McpServer,
    checkout: Path,
    scratch: Path,
    open_shell: Callable[[Path, Path], Shell],
    complain: Complain,
) -> AsyncIterator[Any]:
    """The server runs as a `setup` command would. Named pipes carry its stdin and stdout.

    `open_shell` takes a scratch folder, and one more folder that the server may write.
    """
    private = Path(tempfile.mkdtemp(dir=scratch))
    (pipes := private / "pipes").mkdir()
    for name in ("to-server", "from-server"):
        os.mkfifo(pipes / name)
    relay = StdioServerParameters(command="sh", args=["-c", RELAY], cwd=pipes)
    shell = open_shell(private / "shell", pipes)
    shell.run("true", cwd=checkout, seconds=A_WEEK, trusted=True)  # Raises if there is no sandbox.
    with ThreadPoolExecutor(1) as thread, closing(shell), Path(os.devnull).open("w") as silence:
        command = _shell_command(server, pipes)
        thread.submit(
            lambda: complain(shell.run(command, cwd=checkout, seconds=A_WEEK, trusted=True).output)
        )
        async with stdio_client(relay, silence) as streams:
            yield streams


def _shell_command(server: McpServer, pipes: Path) -> str:
    folder = shlex.quote(str(pipes))
    steps = [
        f"exec <{folder}/to-server >{folder}/from-server",
        shlex.join(["cd", "--", server.cwd]),
        *(shlex.join(["export", "--", f"{name}={text}"]) for name, text in server.env.items()),
        shlex.join(["exec", "--", server.command or "", *server.args]),
    ]
    return " && ".join(steps)
