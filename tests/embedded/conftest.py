import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def user_folder(tmp_path, monkeypatch):
    """A user who has never set up Prefect, in an empty folder."""
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        monkeypatch.delenv(name)
    folder = tmp_path / "user"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.chdir(tmp_path)
    return folder


class Client(subprocess.Popen):
    def __init__(self, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        super().__init__([sys.executable, *arguments], text=True, **pipes)

    def reach_the_middle(self):
        return json.loads(self.stdout.readline() or pytest.fail(self.stderr.read()))

    def finish(self):
        _, errors = self.communicate("\n", timeout=120)
        return self.returncode, errors


@pytest.fixture
def start():
    """Starts Python with the given arguments."""
    clients = []

    def start(*arguments):
        clients.append(Client(*arguments))
        return clients[-1]

    yield start
    for client in clients:
        with client:
            client.kill()


@pytest.fixture
def start_flow(start):
    return lambda children=1: start(Path(__file__).with_name("flow_script.py"), str(children))
