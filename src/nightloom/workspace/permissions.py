"""Reads past the mode of files and folders that a command has locked, as their owner may."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_NEEDED = {stat.S_IFDIR: stat.S_IRUSR | stat.S_IXUSR, stat.S_IFREG: stat.S_IRUSR}
# Python raises the last two where the system cannot change a mode without following a link.
_REFUSALS = (OSError, NotImplementedError, ValueError)


def is_locked(path: Path) -> bool:
    """Whether it, or a folder above it, cannot be read."""
    try:
        kind = stat.S_IFMT(path.lstat().st_mode)
    except OSError as error:
        return isinstance(error, PermissionError)
    rights = os.R_OK | os.X_OK if kind == stat.S_IFDIR else os.R_OK
    return kind in _NEEDED and not os.access(path, rights)


class Unlocker(ExitStack):
    """Every mode is put back at the end of the block."""

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = root
        self._tried: set[Path] = set()

    def unlock(self, path: str) -> bool:
        """Whether anything on the way to it became readable."""
        if not is_locked(self._root / path):
            return False
        steps = [*reversed(Path(path).parents), Path(path)]
        return sum(self._unlock(step) for step in steps if step not in self._tried) > 0

    def _unlock(self, path: Path) -> bool:
        self._tried.add(path)
        with suppress(*_REFUSALS), self._parent_of(path) as (folder, name):
            mode = os.lstat(name, dir_fd=folder).st_mode
            if lacking := _NEEDED.get(stat.S_IFMT(mode), 0) & ~mode:
                os.chmod(name, mode | lacking, dir_fd=folder, follow_symlinks=False)
                self.callback(self._lock, path, mode, mode | lacking)
                return True
        return False

    def _lock(self, path: Path, mode: int, unlocked_mode: int) -> None:
        with suppress(*_REFUSALS), self._parent_of(path) as (folder, name):
            if os.lstat(name, dir_fd=folder).st_mode == unlocked_mode:
                os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)

    @contextmanager
    def _parent_of(self, path: Path) -> Iterator[tuple[int | None, str]]:
        """No link is followed, since a running command could point one out of the checkout."""
        *parents, name = str(self._root), *path.parts
        with ExitStack() as opened:
            folder = None
            for parent in parents:
                folder = os.open(parent, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                opened.callback(os.close, folder)
            yield folder, name
