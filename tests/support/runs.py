"""Whole runs of the command line, with everything real but the model's replies."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass

import psutil
import pytest

from nightloom.cli.main import invoke
from nightloom.scripted import ScriptedProvider
from nightloom.session.log import SessionLog
from nightloom.store import open_store
from tests.support.repos import make_repo

MODEL = "anthropic/claude-sonnet-4-5"
QUICK = {"model": MODEL, "retry": {"baseDelaySeconds": 0, "attempts": 4}}


@dataclass
class Done:
    code: int
    out: str
    err: str
    provider: ScriptedProvider | None = None

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def outcome(self):
        return self.json["outcome"]

    @property
    def session(self):
        return self.json["session"]

    @property
    def log(self):
        return SessionLog.load(open_store(), self.session)

    @property
    def requests(self):
        return self.provider.requests


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "billing", {"app.py": "RATE = 1\n", "LICENSE": "Free\n"})


@pytest.fixture
def play(monkeypatch):
    """Start a scripted provider and point every vendor's variables at it."""
    with ExitStack() as stack:

        def start(script, **options):
            provider = stack.enter_context(ScriptedProvider(script, **options))
            for name, value in provider.environment.items():
                monkeypatch.setenv(name, value)
            return provider

        yield start


@pytest.fixture
def cli(capfd):
    """Run a command in this process."""

    def call(*arguments):
        capfd.readouterr()
        code = invoke([str(argument) for argument in arguments])
        return Done(code, *capfd.readouterr())

    return call


@pytest.fixture
def job_file(tmp_path, repo):
    """Write a job for `repo`, with settings spelt as in a file."""

    def write(**settings):
        path = tmp_path / "job.yml"
        job = QUICK | {"task": "Set the rate to 2.", "repos": [str(repo)]} | settings
        path.write_text(json.dumps(job, ensure_ascii=False))
        return path

    return write


@pytest.fixture
def run(prefect_api, cli, play, job_file):
    """Run a job against a script, or against a provider from `play`."""

    def call(script, *flags, **settings):
        provider = script if isinstance(script, ScriptedProvider) else play(script)
        done = cli("run", "--job", job_file(**settings), "--json", *flags)
        done.provider = provider
        return done

    return call


@pytest.fixture
def spawn():
    """Run a command in a process of its own, for tests that signal or kill it."""
    children = []

    def start(*arguments, program=("-m", "nightloom"), **options):
        command = [sys.executable, *program, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        children.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, **pipes, **options))
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.communicate()


def finish(child, seconds=120):
    out, err = child.communicate(timeout=seconds)
    return Done(child.returncode, out, err)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def processes_running(*words):
    """Live processes of this test's sessions whose arguments are exactly these."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "cwd"])
        if process.info["cmdline"] == list(words)
        and (process.info["cwd"] or "").startswith(os.environ["NIGHTLOOM_HOME"] + "/")
    ]
