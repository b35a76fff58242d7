"""`nightloom dashboard`: Prefect's UI over the runs of the embedded server."""

import asyncio
import contextlib
import signal
import socket

from nightloom.embedded import prefect_server
from nightloom.embedded.configured import configured_url
from nightloom.embedded.shared import HOST, EmbeddedServer, embedded_server
from nightloom.errors import BadInput, NightloomError
from nightloom.secrets import Secrets


def dashboard(port: int = 4200) -> None:
    """Show past and current runs in Prefect's UI, until you press Ctrl-C.

    Parameters
    ----------
    port
        The port to listen on, on this machine only. 0 takes any free one.
    """
    if configured_url():
        with prefect_server() as own:
            said = f"Runs go to your own Prefect server: {own.ui_url}"
        print(Secrets.from_environment().mask(said))
        return
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise BadInput(
            f"Port {port} is taken or not allowed: choose another with --port."
        ) from error
    with listener, embedded_server() as server:
        server.wait_until_ready()
        asyncio.run(_relay(listener, server))


async def _relay(listener: socket.socket, server: EmbeddedServer) -> None:
    """The server may have started before the dashboard, on a port of its own."""
    ended: asyncio.Queue[Exception | None] = asyncio.Queue()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            server_reader, server_writer = await asyncio.open_connection(HOST, server.port)
        except ConnectionError:
            ended.put_nowait(NightloomError("The Prefect server stopped: run this command again."))
        else:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.gather(_copy(reader, server_writer), _copy(server_reader, writer))

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, ended.put_nowait, None)
    with contextlib.closing(await asyncio.start_server(connect, sock=listener)):
        print(f"Dashboard: http://{HOST}:{listener.getsockname()[1]}")
        print(f"Password:  {server.password}", flush=True)
        if error := await ended.get():
            raise error


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
