"""A Prefect server with its UI, on PostgreSQL, set up as for a fleet."""

import sys
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.services.processes import HOST, new_site


@dataclass(frozen=True)
class PrefectServer:
    url: str
    database_url: str

    @property
    def api_url(self):
        return f"{self.url}/api"


@contextmanager
def running_prefect(postgres):
    with new_site() as site:
        server = PrefectServer(site.url, postgres.create_database())
        command = [sys.executable, "-m", "prefect", "server", "start"]
        command += ["--host", HOST, "--port", str(site.port)]
        env = {
            "PREFECT_API_URL": server.api_url,
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": server.database_url.replace(
                "postgresql:", "postgresql+asyncpg:"
            ),
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(site.folder / "ui"),
        }
        with site.serving(command, lambda: site.answers("/api/ready"), env):
            yield server
