"""A shell laid out as a session's is, in each sandbox that this machine allows."""

import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

from nightloom.config.job import SandboxSettings
from nightloom.secrets import Secrets
from nightloom.shell.sandbox import Sandbox, _candidates, choose_sandbox
from nightloom.shell.shell import Shell
from nightloom.stopping import StopSignal

RUNNER_ABI = 4
"""What common CI runners have; a newer kernel can be held to it."""


@cache
def sandboxes():
    found = []
    for sandbox in _candidates():
        with tempfile.TemporaryDirectory() as tmp:
            try:
                sandbox.start({}, Path(tmp), network=False).close()
            except OSError:
                continue
        older = 0 if sandbox.kind == "bubblewrap" else min(sandbox.landlock_abi, RUNNER_ABI)
        found += [sandbox, Sandbox(sandbox.kind, older)]
    assert found, "no sandbox works on this machine"
    return list(dict.fromkeys(found))


def name_of(sandbox):
    return f"{sandbox.kind}-{sandbox.landlock_abi}"


class Bench:
    def __init__(self, root, sandbox=None):
        self.root = root
        self.sessions = root / "sessions"
        self.workspace = self.sessions / "one/workspace"
        self.workspace.mkdir(parents=True)
        self.sandbox = sandbox or choose_sandbox(SandboxSettings())
        self.secrets = Secrets()
        self.stop = StopSignal()
        self.shell = None

    def start(self, *, settings=None, variables=(), hidden=(), **more):
        with patch("nightloom.shell.shell.choose_sandbox", return_value=self.sandbox):
            self.shell = Shell(
                scratch=self.sessions / "one/scratch",
                settings=settings or SandboxSettings(),
                variables=variables,
                secrets=self.secrets,
                stop=self.stop,
                hidden=[self.sessions, *hidden],
                **more,
            )
        return self.shell

    def run(self, command, *, seconds=60, cwd=None, trusted=False):
        shell = self.shell or self.start()
        return shell.run(command, cwd=cwd or self.workspace, seconds=seconds, trusted=trusted)

    def output(self, command, **options):
        done = self.run(command, **options)
        assert done.exit_code == 0, done.output
        return done.output.strip()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.shell:
            self.shell.close()


def put(path, content="private"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
