"""Files in a checkout that are not the model's change."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from nightloom.workspace.permissions import is_locked
from nightloom.workspace.source import storable

CACHES = (
    *("__pycache__/", "*.py[co]", "*.egg-info/", ".eggs/", ".venv", ".tox/", ".nox/"),
    *(".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".ipynb_checkpoints/"),
    *(".coverage", ".coverage.*", "htmlcov/", "node_modules", ".nyc_output/", ".eslintcache"),
    *(".next/", ".turbo/", ".parcel-cache/", "*.tsbuildinfo", ".gradle/", ".terraform/"),
    *(".DS_Store", "nohup.out"),
)
_CACHE_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")
_REPORTS = GitIgnoreSpec.from_lines(
    ["*.log", "*.lcov", "*.tap", "*stamp", "*last?run*", "test-results/", "test-reports/"]
    + [
        f"*{word}*.{suffix}"
        for word in ("report", "result", "coverage", "junit")
        for suffix in ("xml", "json", "html", "txt", "out", "md", "csv")
    ]
)
_LOCK_FILES = GitIgnoreSpec.from_lines(["*.lock", "*-lock.*", "*.lockb", "*.lock.*", "go.sum"])


class Litter:
    """What `setup` and the checks wrote.

    A file or folder that they created stays out whatever happens to it, since every test run may
    rewrite it. A tracked file that they changed stays out until it changes again, unless it is
    named like a report.
    """

    def __init__(self, root: Path, exclude_file: Path, patterns: Iterable[str]) -> None:
        self._root = root
        self._exclude_file = exclude_file
        self._created: set[str] = set()
        self._rewritten: dict[str, str | None] = {}
        self._exclude(patterns)

    def add_created(self, paths: Iterable[str]) -> None:
        """Folders end in a slash."""
        new = {storable(path) for path in paths} - self._created
        self._created |= new
        self._exclude(literal_pattern(path) for path in sorted(new) if path.endswith("/"))

    def add_rewritten(self, paths: Iterable[str]) -> None:
        self._rewritten |= {path: self._fingerprint(path) for path in paths}

    def add_caches_among(self, untracked: Iterable[str], whole_folders: Iterable[str]) -> None:
        """Virtual environments and build caches mark themselves, whatever their name."""
        marked = {path.rpartition("/")[0] + "/" for path in untracked if is_cache_marker(path)}
        tops = tuple(whole_folders)
        self.add_created(folder for folder in marked if folder.startswith(tops))

    def hide_from_checkout(self) -> None:
        """Keep it out of the model's `git status` and `git add -A` too."""
        file = self._root / ".git/info/exclude"
        # `setup` may have put a link here, which would let it write outside the sandbox.
        if file.resolve() == file and file.parent.is_dir():
            file.unlink(missing_ok=True)
            patterns = [*CACHES, *map(literal_pattern, sorted(self._created))]
            with file.open("x") as exclude:
                exclude.writelines(f"{pattern}\n" for pattern in patterns)

    def forget(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._rewritten.pop(path, None)

    def covers_untracked(self, path: str) -> bool:
        name = storable(path)
        folders = (f"{folder}/" for folder in PurePosixPath(name).parents)
        return name in self._created or not self._created.isdisjoint(folders)

    def covers_tracked(self, path: str) -> bool:
        if path not in self._rewritten:
            return False
        return _REPORTS.match_file(path) or self._rewritten[path] == self._fingerprint(path)

    def _fingerprint(self, path: str) -> str | None:
        file = self._root / path
        if is_locked(file):  # No command gets in without changing the lock's time.
            lock = next(filter(os.path.lexists, (file, *file.parents)))
            return str(lock.lstat().st_ctime_ns)
        if file.is_symlink():
            return str(file.readlink())
        if not file.is_file():
            return None
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()

    def _exclude(self, patterns: Iterable[str]) -> None:
        with self._exclude_file.open("a", errors="surrogateescape") as file:
            file.writelines(f"{pattern}\n" for pattern in patterns)


def is_by_product(path: str) -> bool:
    return _REPORTS.match_file(path) or _LOCK_FILES.match_file(path)


def is_cache_marker(path: str) -> bool:
    return path.rpartition("/")[2] in _CACHE_MARKERS


def literal_pattern(path: str) -> str:
    """A pattern for .gitignore or .gitattributes that matches this path."""
    return "/" + re.sub(r"\s", "?", re.sub(r"[\\*?\[]", r"\\\g<0>", path))
