"""A real Prefect server on PostgreSQL, with process workers."""

import os
import subprocess
import sys
from contextlib import suppress
from uuid import uuid4

import psutil
import pytest
from prefect import get_client

from nightloom.embedded import prefect_server


@pytest.fixture
def client(prefect_on_postgres, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_on_postgres.api_url)
    monkeypatch.delenv("PREFECT_API_AUTH_STRING", raising=False)
    with prefect_server(), get_client(sync_client=True) as connected:
        yield connected


@pytest.fixture
def name():
    """For a job and its work pool, as tests share one server."""
    return f"job-{uuid4().hex[:6]}"


class Worker:
    def __init__(self, pool, folder):
        folder.mkdir()
        self.home = folder
        command = [sys.executable, "-m", "prefect", "worker", "start", "--pool", pool]
        env = os.environ | {"NIGHTLOOM_HOME": str(folder), "PREFECT_WORKER_QUERY_SECONDS": "1"}
        env.pop("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", None)
        with (folder / "worker.log").open("w") as log:
            self.process = psutil.Popen(
                command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def log(self):
        return (self.home / "worker.log").read_text()

    def running(self, *words):
        """Its descendants whose arguments are exactly these."""
        found = []
        for child in self.process.children(recursive=True):
            with suppress(psutil.Error):
                found += [child] * (child.cmdline() == list(words))
        return found

    def kill(self):
        """As when its machine is lost: nothing gets to say goodbye."""
        if self.process.poll() is None:
            for process in (self.process, *self.process.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()


@pytest.fixture
def forge(gitea, monkeypatch):
    monkeypatch.setenv("GITEA_URL", gitea.url)
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    return gitea


@pytest.fixture
def worker(client, name, tmp_path):
    """Starts a worker with a home of its own."""
    started = []

    def start():
        started.append(Worker(name, tmp_path / f"worker{len(started)}"))
        return started[-1]

    yield start
    for each in started:
        each.kill()
        print(each.log[-8000:])
