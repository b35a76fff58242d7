"""Prefect with no set-up: the server that the user configured, or else one of our own.

Nothing here imports Prefect before it must, so the server starts while the caller works.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from nightloom.embedded.client import client_settings, send_backlog, senders
from nightloom.embedded.configured import ConfiguredServer, configured_url
from nightloom.embedded.shared import EmbeddedServer, embedded_server

PrefectServer = ConfiguredServer | EmbeddedServer


@contextmanager
def prefect_server() -> Iterator[PrefectServer]:
    """Point this process at a server. Call its `wait_until_ready` before the first flow."""
    url = configured_url()
    with ExitStack() as stack:
        server: PrefectServer = (
            ConfiguredServer(url) if url else stack.enter_context(embedded_server())
        )
        stack.enter_context(client_settings(server.environment))
        stack.callback(_finish_recording, server)
        yield server


def _finish_recording(server: PrefectServer) -> None:
    try:
        if not senders() or (send_backlog(server.answers) and server.record_backlog()):
            return
        problem = "The Prefect server stopped answering, so its record of this run is incomplete."
    except (AttributeError, TypeError) as error:  # Sending the backlog uses Prefect's internals.
        problem = f"This version of Prefect may not have recorded all of this run ({error})."
    print(problem, "The session in the store is not affected.", file=sys.stderr)
