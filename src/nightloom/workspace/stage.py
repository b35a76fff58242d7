"""Turns the files of a work tree into a git tree, through the harness's own index."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nightloom.workspace.git import GitError, joined, split
from nightloom.workspace.litter import CACHES, Litter, is_by_product, is_cache_marker
from nightloom.workspace.permissions import Unlocker, is_locked
from nightloom.workspace.repository import ABSENT, Difference, Repository, set_in_index
from nightloom.workspace.screening import MAX_CHECKPOINT_MB, MAX_FILE_MB, SecretScreen, SizeBudget

# Not core.untrackedCache: it trusts a folder's time to the second, and so misses new files.
_SETTINGS = ("core.bare=false", "core.splitIndex=true", "core.looseCompression=1")
_STATUS = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all")
_ADD = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
_TRACKED_BUT_IGNORED = ("ls-files", "-zci", "--exclude-per-directory=.gitignore")
_UNTRACKED, _MODIFIED, _DELETED, _UNCHANGED = "?", "M", "D", " "
# git passes over what it may not read with a warning, and still succeeds.
_DENIED = re.compile(
    r"^(?:warning: (?:could not open directory|unable to access) '([^/](?s:.)*?)'"
    r"|(?!warning: |/)(.+)): Permission denied$",
    re.MULTILINE,
)
_RETRIES = 8

_HAS_SECRET = "has a secret added to it: take the secret out"
_UNREADABLE = "cannot be read: make it readable, or delete it"
_FILTERED = "goes through a git filter, such as LFS, which a patch cannot carry: undo the change"
_TOO_LARGE = (
    f"is too large to keep (at most {MAX_FILE_MB} MB a file and {MAX_CHECKPOINT_MB} MB a step): "
    "delete it, or add it to .gitignore"
)


class Stage:
    def __init__(
        self,
        repository: Repository,
        root: Path,
        tree: str,
        screen: SecretScreen,
        ignored: Iterable[str],
    ) -> None:
        git = repository.git.using(GIT_WORK_TREE=root, GIT_INDEX_FILE=repository.path / "index")
        self.git = replace(git, folder=root, settings=_SETTINGS)
        self.litter = Litter(root, repository.path / "info/exclude", [*ignored, *CACHES])
        self.tree = tree
        self.withheld: dict[str, str] = {}
        """Files whose changes are not in `tree`, and why."""
        self.may_unlock = True
        """Otherwise what cannot be read is withheld."""
        self._repository = repository
        self._root = root
        self._screen = screen
        self._claimed: set[str] = set()
        self._forced: set[str] = set()
        self._filtered: set[str] = set()
        self._index_stamp = 0, 0
        self._index_is_ahead = False

    def refresh(self, origin: str) -> None:
        """Bring `tree` and `withheld` up to date. With nothing changed, git runs once."""
        for attempt in range(_RETRIES):
            try:
                return self._refresh(origin, from_copies=attempt > 0)
            except GitError:
                # git dies, holding its lock, if a running command truncates a file that it reads.
                (self._repository.path / "index.lock").unlink(missing_ok=True)
        return self._refresh(origin, from_copies=True)

    def _refresh(self, origin: str, *, from_copies: bool) -> None:
        with Unlocker(self._root) as unlocker:
            unlocker.unlock(".")
            changed = self._changed()
            while self.may_unlock and sum(map(unlocker.unlock, changed)):
                changed = self._changed()
            self._record(changed, origin, from_copies=from_copies)

    def _record(self, changed: dict[str, str], origin: str, *, from_copies: bool) -> None:
        present, removed, withheld = self._sort(changed)
        self._index_is_ahead |= bool(present or removed)
        if removed:
            self.git.run("update-index", "-z", "--force-remove", "--stdin", stdin=joined(removed))
        if present and from_copies:
            self._add_copies(present)
        elif present:
            self.git.run(*_ADD, stdin=joined(present))
        if any(path.endswith(".gitignore") for path in present + removed):
            self._drop_newly_ignored(origin)
        if self._index_is_ahead:
            withheld |= dict.fromkeys(self._write_tree_without_secrets(), _HAS_SECRET)
        self._index_is_ahead = False
        self._claimed &= withheld.keys()
        self.withheld = dict(sorted(withheld.items()))

    def set_aside(self, paths: Iterable[str] | None = None) -> list[str]:
        """Take what differs now, or just those of `paths`, for litter."""
        changed = self.status("-unormal" if paths is None else "-uall")
        if paths is not None:
            changed = {path: changed[path] for path in paths if path in changed}
        self.litter.add_created(path for path, code in changed.items() if code == _UNTRACKED)
        self.litter.add_rewritten(path for path, code in changed.items() if code != _UNTRACKED)
        self.withheld = {}
        return sorted(changed)

    def rewritten_sources(self) -> list[str]:
        """The tracked files that differ now and are not litter yet, nor named like it."""
        changed = self._without_litter(self.status("-uno")).keys() - self._filtered
        return [path for path in changed if not is_by_product(path)]

    def put_back(self, paths: Iterable[str]) -> None:
        self.git.run("checkout-index", "-fuz", "--stdin", stdin=joined(paths))

    def set_aside_filtered(self, paths: Iterable[str]) -> None:
        """Never store these: the user's git keeps them encrypted, or elsewhere."""
        self._filtered = set(paths)
        self.litter.add_rewritten(self._filtered)

    def claim(self, path: str) -> None:
        self.litter.forget({path} - self._filtered)
        if self.litter.covers_untracked(path):
            self._claimed.add(path)

    def follow_index(self, index: Path, exclude: Path) -> None:
        """Ignored files and litter count once the checkout tracks them: `git mv`, `git add -f`."""
        try:
            status = index.lstat()
        except OSError:
            return
        stamp = status.st_ino, status.st_mtime_ns
        if stamp == self._index_stamp or not stat.S_ISREG(status.st_mode):
            return
        self._index_stamp, git = stamp, self.git.using(GIT_INDEX_FILE=index)
        with suppress(GitError):  # The model may have left anything there.
            options = ("-z", "--cached", "--name-only", "--diff-filter=A")
            if added := set(git.fields("diff-index", *options, self.tree, "--")):
                more = [f"--exclude-from={exclude}"] if exclude.is_file() else []
                forced = added.intersection(git.fields(*_TRACKED_BUT_IGNORED, *more))
                self._claimed |= forced
                self._forced |= forced

    def switch_to(self, tree: str) -> None:
        """Make the files match a tree, overwriting whatever is in the way."""
        self.git.run("read-tree", "--reset", "-u", tree)
        self.tree = tree

    def assume(self, tree: str) -> None:
        """Compare the files with this tree from now on, and leave them as they are."""
        self.git.run("read-tree", "--reset", tree)
        self.tree = tree

    def status(self, untracked: str = "-uall") -> dict[str, str]:
        """What differs from the index, or may: an unreadable folder counts as untracked."""
        output, warnings = self.git.output_and_warnings(*_STATUS, untracked)
        denied = (quoted or bare for quoted, bare in _DENIED.findall(os.fsdecode(warnings)))
        unread = {path: self._code_of_unread(path) for path in denied}
        return unread | {line[3:]: line[1] for line in split(output) if line[1] != _UNCHANGED}

    def _code_of_unread(self, path: str) -> str:
        if path.endswith("/"):
            return _UNTRACKED
        return _MODIFIED if self._is_inside(path) else _DELETED

    def _changed(self) -> dict[str, str]:
        changed = self._without_litter(self.status())
        opened: set[str] = set()
        while nested := self._nested_repositories(changed) - opened:
            # git looks inside a nested repository only once the index has an entry there.
            # The entry has no file, so this same refresh removes it.
            markers = [
                Difference(f"{path}.nightloom", "", "100644", "", self.tree) for path in nested
            ]
            set_in_index(self.git, markers)
            opened |= nested
            changed = self._without_litter(self.status())
        untracked = [path for path, code in changed.items() if code == _UNTRACKED]
        if any(map(is_cache_marker, untracked)):
            folders = [path for path in self.status("-unormal") if path.endswith("/")]
            self.litter.add_caches_among(untracked, folders)
            changed = self._without_litter(changed)
        return dict.fromkeys(filter(self._is_inside, self._claimed), _UNTRACKED) | changed

    def _nested_repositories(self, changed: dict[str, str]) -> set[str]:
        """git lists one as a folder, or as a deleted file if it took the place of one."""
        paths = (path for path, code in changed.items() if path.endswith("/") or code == _DELETED)
        return {
            f"{folder.relative_to(self._root)}/"
            for folder in map(self._root.joinpath, paths)
            if os.path.lexists(folder / ".git") and folder.resolve() == folder
        }

    def _without_litter(self, changed: dict[str, str]) -> dict[str, str]:
        tracked, untracked = self.litter.covers_tracked, self.litter.covers_untracked
        return {
            path: code
            for path, code in changed.items()
            if not (untracked if code == _UNTRACKED else tracked)(path)
        }

    def _sort(self, changed: dict[str, str]) -> tuple[list[str], list[str], dict[str, str]]:
        present, removed, withheld = [], [], {}
        budget = SizeBudget()
        for path, code in changed.items():
            if code != _DELETED and (path.endswith("/") or is_locked(self._root / path)):
                withheld[path] = _UNREADABLE
            elif code == _DELETED or (size := self._size(path)) is None:
                removed.append(path)
            elif path in self._filtered:
                withheld[path] = _FILTERED
            elif budget.take(size):
                present.append(path)
            else:
                withheld[path] = _TOO_LARGE
        self.litter.forget(present + removed)
        return present, removed, withheld

    def _is_inside(self, path: str) -> bool:
        """A folder may have become a link since the file in it was named."""
        folder = (self._root / path).parent
        return folder.is_relative_to(self._root) and Path(os.path.realpath(folder)) == folder

    def _size(self, path: str) -> int | None:
        """None for what git cannot hold, such as a socket."""
        try:
            status = (self._root / path).lstat()
        except OSError:
            return None
        storable = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        return status.st_size if storable else None

    def _add_copies(self, paths: list[str]) -> None:
        """Copies hold still while git reads them."""
        with tempfile.TemporaryDirectory(dir=self._repository.path) as name:
            folder = Path(name)
            for path in paths:
                with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(self._root / path, folder / path, follow_symlinks=False)
            git = replace(self.git, folder=folder).using(GIT_WORK_TREE=folder)
            git.run(*_ADD, stdin=joined(paths))

    def _drop_newly_ignored(self, origin: str) -> None:
        """Build output that an earlier checkpoint caught goes once .gitignore names it."""
        ignored = set(self.git.fields(*_TRACKED_BUT_IGNORED)) - self._forced
        if ignored:
            since_origin = self._repository.differences(origin, self.git.text("write-tree"))
            added = [each for each in since_origin if each.old_mode == ABSENT]
            set_in_index(self.git, [each.undone() for each in added if each.path in ignored])

    def _write_tree_without_secrets(self) -> list[str]:
        tree = self.git.text("write-tree")
        written = [
            each for each in self._repository.differences(self.tree, tree) if each.leaves_blob
        ]
        tainted = self._screen.tainted({each.new: each.path for each in written})
        refused = [each for each in written if each.new in tainted]
        set_in_index(self.git, [each.undone() for each in refused])
        self.tree = self.git.text("write-tree") if refused else tree
        return [each.path for each in refused]
