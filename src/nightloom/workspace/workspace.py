"""The checkout that a session works in."""

import posixpath
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal

from nightloom.errors import BadInput
from nightloom.secrets import Secrets
from nightloom.session.entries.base import Checkpoint
from nightloom.session.entries.lifecycle import FileChange
from nightloom.session.folders import remove_folder
from nightloom.stopping import StopSignal
from nightloom.workspace.commits import ModelCommits
from nightloom.workspace.credentials import remembered_secrets
from nightloom.workspace.git import Git
from nightloom.workspace.in_place import (
    accept_conversions,
    catch_up,
    dotenv_secrets,
    git_folders,
    own_folders,
    personal_ignores,
)
from nightloom.workspace.instructions import find_instructions
from nightloom.workspace.packs import Packer, PutBlob, ReadBlob
from nightloom.workspace.repository import ABSENT, Difference, Repository
from nightloom.workspace.screening import SecretScreen
from nightloom.workspace.source import Source, storable
from nightloom.workspace.stage import Stage
from nightloom.workspace.submodules import changes_in_submodules

_IN_SUBMODULE = "is in a submodule, which a patch cannot change: undo the change"

_LARGE_INDEX_BYTES = 500_000


class Workspace:
    """Made by `clone` or `in_place`. The result is always that of the latest snapshot."""

    def __init__(
        self, repository: Repository, path: Path, revision: str | None, secrets: Secrets
    ) -> None:
        self.repository = repository
        self.source = repository.source
        self.path = path
        self.is_in_place = path == Path(self.source.location)
        self.base, self.branch = repository.resolve(revision)
        self.left_out: tuple[str, ...] = ()
        self.start: Checkpoint | None = None
        """The uncommitted changes that an in-place session starts from."""
        self.origin = repository.tree_of(self.base)
        """The tree that the patch applies to."""
        self.tree = self.origin
        self.withheld: tuple[str, ...] = ()
        self._head = self.base
        self._secrets = secrets
        self._submodule_litter: set[str] = set()
        self._lock = threading.Lock()
        self._packer = Packer(repository)

        for secret in remembered_secrets():
            secrets.add(secret)
        screen = SecretScreen(repository, self.base, secrets)
        for secret in dotenv_secrets(path) if self.is_in_place else ():
            if not screen.is_in_base(secret):
                secrets.add(secret)
        git_dir, common_dir = git_folders(path) if self.is_in_place else (path / ".git",) * 2
        ignored = personal_ignores(path, common_dir) if self.is_in_place else []
        ignored += own_folders(path, repository.path.parent)
        self._stage = Stage(repository, path, self.tree, screen, ignored)
        self._index, self._exclude = git_dir / "index", common_dir / "info/exclude"
        self._commits = ModelCommits(repository, screen, git_dir, common_dir)
        self.readable_paths = (common_dir if self.is_in_place else repository.path / "objects",)

    @classmethod
    def clone(
        cls,
        source: Source,
        folder: Path,
        *,
        revision: str | None,
        secrets: Secrets,
        stop: StopSignal,
    ) -> "Workspace":
        folder = folder.resolve()
        repository = Repository(source, folder, stop)
        workspace = cls(repository, folder / "work" / source.label, revision, secrets)
        repository.check_out(workspace.path, workspace.base, workspace.branch)
        workspace._stage.litter.hide_from_checkout()
        # The new index knows every file's size and time, which saves reading them all again.
        shutil.copy2(workspace.path / ".git/index", repository.path / "index")
        workspace.left_out = source.uncommitted()
        return workspace

    @classmethod
    def in_place(
        cls,
        source: Source,
        folder: Path,
        *,
        secrets: Secrets,
        stop: StopSignal,
        put_blob: PutBlob,
        resumed_base: str | None = None,
    ) -> "Workspace":
        """A resume names its base commit, and then hands `start` to `restore`."""
        if not source.is_local:
            raise BadInput(f"{source.location} is not a checkout: leave out --in-place.")
        repository = Repository(source, folder.resolve(), stop)
        workspace = cls(repository, Path(source.location), resumed_base, secrets)
        repository.git.run("update-ref", "--no-deref", "HEAD", workspace.base)
        workspace._stage.assume(workspace.tree)
        accept_conversions(repository, workspace._stage)
        if resumed_base is None:
            workspace._stage.may_unlock = False  # What the user has locked stays private.
            workspace.start = workspace.snapshot(put_blob)
            workspace._stage.may_unlock = True
            workspace._stage.set_aside(workspace._stage.withheld)
            workspace.origin, workspace.withheld = workspace.tree, ()
        return workspace

    @cached_property
    def is_large(self) -> bool:
        """About 6,000 files or more, where a snapshot takes long enough to notice."""
        indexes = self.repository.path.glob("*index*")  # git splits a large one in two.
        with self._lock:
            return any(index.stat().st_size > _LARGE_INDEX_BYTES for index in indexes)

    def instructions(self, revision: str | None = None) -> tuple[str, str] | None:
        return find_instructions(lambda path: self.read_at(revision or self.base, path))

    def read_at(self, revision: str, path: str) -> bytes | None:
        """A file in a commit or tree. Links are followed, but never out of the repository."""
        path = posixpath.normpath(path)
        if path.partition("/")[0] in ("", ".", "..") or "\n" in revision + path:
            return None
        return self.repository.read([f"{revision}:{path}"], "--follow-symlinks")[0]

    def set_aside_litter(self, *, after_failure: bool = False) -> tuple[str, ...]:
        """Call after `setup`, and after the baseline checks: what they wrote is not the change.

        But a formatter or generator that fails a check by rewriting a file has written the fix.
        A clone gets the file back as it was. In place the change stays, and counts.
        """
        with self._lock:
            fixes = self._stage.rewritten_sources() if after_failure else []
            if not self.is_in_place and fixes:
                self._stage.put_back(fixes)
            paths = self._set_aside(None)
            self._stage.litter.forget(fixes)
            return tuple(sorted(set(paths) - set(map(storable, fixes))))

    def ignore_litter(self, paths: Sequence[str]) -> None:
        """Call on resume, after `restore` and `setup`, with what `set_aside_litter` returned."""
        with self._lock:
            self._stage.litter.add_created(paths)
            # In place, a file that differs may be work that the last checkpoint missed.
            self._set_aside(paths if self.is_in_place else None)

    def claim(self, file: Path) -> None:
        """The model wrote this file on purpose, so it counts even if `setup` wrote it first."""
        file = (self.path / file).resolve()
        if file.is_relative_to(self.path):
            with self._lock:
                self._stage.claim(str(file.relative_to(self.path)))

    def snapshot(self, put_blob: PutBlob) -> Checkpoint | None:
        """What changed since the last checkpoint, or None."""
        with self._lock:
            self._stage.follow_index(self._index, self._exclude)
            self._stage.refresh(self.origin)
            tree, withheld = self._stage.tree, tuple(map(self.shown, self._stage.withheld))
            head, objects = self._commits.beyond(self.base, self._head)
            if (tree, head, withheld) == (self.tree, self._head, self.withheld):
                return None
            checkpoint = Checkpoint(
                tree=tree, head=None if head == self.base else head, withheld=withheld
            )
            checkpoint = self._packer.attach(checkpoint, self.tree, objects, put_blob)
            self.tree, self._head, self.withheld = tree, head, withheld
            return checkpoint

    def restore(
        self,
        checkpoints: Sequence[Checkpoint],
        read_blob: ReadBlob,
        start: Checkpoint | None = None,
    ) -> None:
        """Bring back files and commits, before anything has run. In place, HEAD is not moved."""
        checkpoints = [start, *checkpoints] if start else checkpoints
        if not checkpoints:
            return
        self._packer.unpack(checkpoints, read_blob)
        last, base_tree = checkpoints[-1], self.origin
        self.start, self.origin = start, start.tree if start else base_tree
        self.tree, self._head = last.tree, last.head or self.base
        if self.is_in_place:
            catch_up(self.repository, self._stage, [base_tree, self.origin], last.tree)
            self._stage.set_aside(start.withheld if start else ())
            return
        self._stage.switch_to(last.tree)
        if last.head:
            Git.isolated(self.path).run("reset", "-q", last.head, "--")

    @contextmanager
    def before_the_change(self) -> Iterator[None]:
        """A clone's files as the session found them. Call before any work that is not stored."""
        self._stage.switch_to(self.origin)
        try:
            yield
        finally:
            self._stage.switch_to(self.tree)

    def left_behind(self) -> dict[str, str]:
        """The changed files that the patch cannot hold, each with the reason and the fix."""
        in_submodules = sorted(self._submodule_changes() - self._submodule_litter)
        return self._stage.withheld | dict.fromkeys(in_submodules, _IN_SUBMODULE)

    def shown(self, text: str) -> str:
        """Text with file names in it, fit to be stored."""
        return self._secrets.mask(storable(text))

    def differences(self) -> list[Difference]:
        return self.repository.differences(self.origin, self.tree)

    def patch(self) -> bytes:
        options = ("-p", "-M", "--binary")
        return self.repository.git.run("diff-tree", *options, self.origin, self.tree)

    def changes(self) -> tuple[FileChange, ...]:
        options = ("-r", "-z", "--numstat")
        lines = self.repository.git.fields("diff-tree", *options, self.origin, self.tree)
        return tuple(map(_file_change, self.differences(), lines))

    @contextmanager
    def clean_copy(self) -> Iterator[Path]:
        """A checkout with the result committed and nothing else in it."""
        if self.is_in_place:
            yield self.path
            return
        commit = self.repository.commit(self.tree, self.base, "The change under test\n")
        folder = Path(tempfile.mkdtemp(prefix="check-", dir=self.repository.path.parent))
        try:
            self.repository.check_out(folder / self.path.name, commit, self.branch)
            yield folder / self.path.name
        finally:
            remove_folder(folder)  # TemporaryDirectory follows links before Python 3.11.8.

    def export(self, folder: Path) -> None:
        """A checkout that stands alone, with the model's commits and its uncommitted files."""
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise BadInput(f"{folder} is not an empty folder: name a new one.")
        commit = self.repository.commit(self.tree, self._head, "Files\n")
        git = self.repository.check_out(folder.resolve(), commit, self.branch, shared=False)
        git.run("reset", "-q", self._head, "--")

    def _set_aside(self, only: Sequence[str] | None) -> tuple[str, ...]:
        self._submodule_litter = self._submodule_changes()
        paths = tuple(map(storable, self._stage.set_aside(only)))
        if not self.is_in_place:
            self._stage.litter.hide_from_checkout()
        return paths

    def _submodule_changes(self) -> set[str]:
        return changes_in_submodules(self.repository, self.path, self.origin)


def _file_change(difference: Difference, numstat: str) -> FileChange:
    added, removed = (0 if count == "-" else int(count) for count in numstat.split("\t")[:2])
    status: Literal["added", "modified", "deleted"] = "modified"
    if ABSENT in (difference.old_mode, difference.new_mode):
        status = "added" if difference.old_mode == ABSENT else "deleted"
    return FileChange(path=storable(difference.path), status=status, added=added, removed=removed)
