"""Prefect with no set-up: the server that the user configured, or else one of our own.

Nothing here imports Prefect before it must, so the server starts while the caller works.
"""

import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path

from nightloom.embedded.client import client_settings, send_backlog, senders
from nightloom.embedded.configured import ConfiguredServer, configured_url, has_settings_here
from nightloom.embedded.shared import EmbeddedServer, embedded_server

PrefectServer = ConfiguredServer | EmbeddedServer
IGNORED_SETTINGS = (
    "Prefect settings in this folder are not read, so the embedded server is used: "
    "for your own, export PREFECT_API_URL."
)


@contextmanager
def prefect_server() -> Iterator[PrefectServer]:
    """Point a command at a server. Call its `wait_until_ready` before the first flow."""
    url = configured_url()
    opened = nullcontext(ConfiguredServer(url)) if url else embedded_server()
    with opened as server, pointed_at(server):
        if has_settings_here():
            if not url:
                print(IGNORED_SETTINGS, file=sys.stderr)
            _import_prefect_elsewhere()
        yield server


@contextmanager
def pointed_at(server: PrefectServer) -> Iterator[None]:
    """Prefect's client uses this server in the block, and has sent it everything by the end."""
    with client_settings(server.environment):
        try:
            yield
        finally:
            _finish_recording(server)


def _import_prefect_elsewhere() -> None:
    """On import, Prefect reads `.env`, `prefect.toml` and `pyproject.toml` in the current folder.

    That folder is often the job's repository, and those settings can run code and redirect keys.
    """
    with chdir(Path(__file__).parent):
        import_module("prefect.context")


def _finish_recording(server: PrefectServer) -> None:
    try:
        if not senders() or (send_backlog(server.answers) and server.record_backlog()):
            return
        problem = "The Prefect server stopped answering, so its record of this run is incomplete."
    except (AttributeError, TypeError) as error:  # Sending the backlog uses Prefect's internals.
        problem = f"This version of Prefect may not have recorded all of this run ({error})."
    print(problem, "The session in the store is not affected.", file=sys.stderr)
