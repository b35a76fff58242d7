"""A store in a local folder."""

import io
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nightloom.errors import StoreError
from nightloom.store.base import StoredObject

UNFINISHED = ".writing-"
ABANDONED_AFTER_SECONDS = 3600


class FolderStore:
    is_remote = False

    def __init__(self, root: Path) -> None:
        self.root = root
        self.location = str(root)

    def read(self, key: str) -> bytes | None:
        # A long log is thousands of reads, which a `Path` and a context manager would double.
        try:
            with io.FileIO(f"{self.location}/{key}") as file:
                return file.read()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._explain("read", key, error) from error

    def read_many(self, keys: Iterable[str]) -> list[bytes | None]:
        return [self.read(key) for key in keys]

    def create(self, key: str, data: bytes) -> bool:
        return self._put(key, data, os.link)

    def write(self, key: str, data: bytes) -> None:
        self._put(key, data, os.replace)

    def scan(self, folder: str, after: str = "") -> list[StoredObject]:
        with self._explaining("list", folder):
            found = [item for item in self._walk(folder) if item.key > after]
        return sorted(found, key=lambda item: item.key)

    def delete(self, keys: Iterable[str]) -> None:
        folders: set[Path] = set()
        for key in keys:
            with self._explaining("delete", key):
                (self.root / key).unlink(missing_ok=True)
            # Top folders stay: other sessions are about to write there.
            folders.update(Path(key).parents[:-2])
        for folder in sorted(folders, reverse=True):
            _remove_if_unused(self.root / folder)

    def _put(self, key: str, data: bytes, move: Callable[[str, Path], None]) -> bool:
        """The bytes reach the disk before they get their name, so no reader sees half of them."""
        target = self.root / key
        with self._explaining("write", key):
            if not target.parent.is_dir():
                self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
                target.parent.mkdir(parents=True, exist_ok=True)
            descriptor, unfinished = tempfile.mkstemp(prefix=UNFINISHED, dir=target.parent)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(descriptor)
                move(unfinished, target)
            except FileExistsError:
                return False
            finally:
                Path(unfinished).unlink(missing_ok=True)
        return True

    def _walk(self, folder: str) -> Iterator[StoredObject]:
        with suppress(FileNotFoundError), os.scandir(self.root / folder) as items:
            for item in items:
                key = f"{folder}/{item.name}"
                if item.is_dir():
                    yield from self._walk(key)
                elif not item.name.startswith("."):
                    with suppress(FileNotFoundError):
                        stat = item.stat()
                        yield StoredObject(key, stat.st_size, stat.st_mtime)

    @contextmanager
    def _explaining(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._explain(verb, key, error) from error

    def _explain(self, verb: str, key: str, error: OSError) -> StoreError:
        return StoreError(
            f"Cannot {verb} {self.root / key} ({error.strerror}): "
            "mend that, or set NIGHTLOOM_STORE to another folder."
        )


def _remove_if_unused(folder: Path) -> None:
    """What a killed writer left unfinished does not keep a folder."""
    with suppress(OSError):
        for file in folder.glob(f"{UNFINISHED}*"):
            if file.stat().st_mtime < time.time() - ABANDONED_AFTER_SECONDS:
                file.unlink()
        folder.rmdir()
