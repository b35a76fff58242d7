import hashlib
import itertools
import os
import subprocess

import pytest

from nightloom.secrets import Secrets
from nightloom.stopping import StopSignal
from nightloom.workspace.source import Source
from nightloom.workspace.workspace import Workspace
from tests.support.repos import make_repo


class Bench:
    """One session's workspaces, and the checkpoints and blobs that its log would hold."""

    secret = "marker-4f9d2c7b1e8a6d30"

    def __init__(self, folder):
        self.root = folder
        self.numbers = itertools.count()
        self.blobs = {}
        self.checkpoints = []
        self.secrets = Secrets()
        self.secrets.add(self.secret)

    def folder(self):
        folder = self.root / f"attempt-{next(self.numbers)}"
        folder.mkdir()
        return folder

    def repo(self, files):
        return make_repo(self.folder() / "billing", files)

    def put_blob(self, data):
        digest = hashlib.sha256(data).hexdigest()
        self.blobs[digest] = data
        return digest

    def clone(self, repo, revision=None, stop=None):
        source, stop = Source.parse(str(repo)), stop or StopSignal()
        return Workspace.clone(
            source, self.folder(), revision=revision, secrets=self.secrets, stop=stop
        )

    def in_place(self, repo, resumed_base=None):
        return Workspace.in_place(
            Source.parse(str(repo)),
            self.folder(),
            secrets=self.secrets,
            stop=StopSignal(),
            put_blob=self.put_blob,
            resumed_base=resumed_base,
        )

    def shell(self, folder, command):
        done = subprocess.run(["bash", "-ec", command], cwd=folder, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace")

    def step(self, workspace, command="true"):
        self.shell(workspace.path, command)
        if checkpoint := workspace.snapshot(self.put_blob):
            checkpoint.model_dump_json()
            self.checkpoints.append(checkpoint)
        return checkpoint

    def resume(self, workspace, repo=None):
        if workspace.is_in_place:
            resumed = self.in_place(repo or workspace.path, workspace.base)
        else:
            resumed = self.clone(workspace.source.location, workspace.base)
        resumed.restore(self.checkpoints, self.blobs.__getitem__, workspace.start)
        return resumed

    def changed(self, workspace):
        return [change.path for change in workspace.changes()]

    def files(self, folder):
        return {
            str(path.relative_to(folder)): (
                path.readlink()
                if path.is_symlink()
                else (path.read_bytes(), os.access(path, os.X_OK))
            )
            for path in folder.rglob("*")
            if ".git" not in path.relative_to(folder).parts
            and (path.is_symlink() or path.is_file())
        }


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
    return Bench(tmp_path)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """One repository for all of a module's tests, which only clone it."""
    folder = tmp_path_factory.mktemp("shared") / "project"
    return lambda files: folder if folder.exists() else make_repo(folder, files)
