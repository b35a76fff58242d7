"""Working folders. Each is locked by the process that uses it, so a free one is a leftover."""

import fcntl
import itertools
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nightloom.errors import BadInput
from nightloom.home import work_folder

LOCK = "lock"


@contextmanager
def working_folder(session: str) -> Iterator[Path]:
    """The first that is free, so that a resume finds the paths that the model has seen."""
    for number in itertools.count(1):
        folder = work_folder() / f"{session}.{number}"
        with _locked(folder) as is_ours:
            if is_ours:
                remove_folder(folder / "attempt")
                (folder / "attempt").mkdir()
                yield folder / "attempt"
                return


def remove_leftovers() -> None:
    for folder in work_folder().glob("*/"):
        with _locked(folder):
            pass


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Yield whether the lock was had. If so, the folder is removed afterwards."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / LOCK).open("w")
    except OSError as error:
        raise BadInput(
            f"Cannot work in {folder} ({error.strerror}): set NIGHTLOOM_HOME to a writable folder."
        ) from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
            return
        try:
            yield True
        finally:
            remove_folder(folder / "attempt")
            shutil.rmtree(folder, ignore_errors=True)


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    # What is left is in folders without write permission, such as Go's module cache.
    for path in folder.rglob("*"):
        with suppress(OSError):
            if path.is_dir() and not path.is_symlink():
                path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
