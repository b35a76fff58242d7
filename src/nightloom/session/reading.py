"""Reading what a session stored. What is missing or corrupt is named, never skipped."""

import gzip
import hashlib
import zlib
from collections.abc import Iterator

from nightloom.errors import BadInput, StoreError
from nightloom.session import codec
from nightloom.session.entries import Entry
from nightloom.session.keys import BUNDLE_SIZE, SessionKeys, number_in
from nightloom.store import Store

ENTRIES_PER_STEP_BACK = 8


class LogReader:
    """Reads the entries that the log held when the reader was made."""

    def __init__(self, store: Store, session: str) -> None:
        self._store = store
        self._keys = SessionKeys(session)
        self._copies: dict[int, tuple[bytes, str]] = {}
        """By number, each entry found in a bundle or the tail, and the key of that."""
        self._unread_bundles: set[int] = set()
        self._last = self._count()
        if not self._last:
            raise BadInput(
                f"There is no session {session} in {store.location}: `nightloom list` shows them."
            )

    def oldest_first(self) -> list[Entry]:
        return self._read(1, self._last)

    def newest_first(self) -> Iterator[Entry]:
        """Reads little more than the caller takes."""
        read_entry(self._store, self._keys, 1)  # Refuses a newer format.
        for last in range(self._last, 0, -ENTRIES_PER_STEP_BACK):
            yield from reversed(self._read(max(1, last - ENTRIES_PER_STEP_BACK + 1), last))

    def _count(self) -> int:
        copied = self._find_copies() if self._store.is_remote else 0
        rest = self._store.scan(self._keys.entries, after=self._keys.entry(copied))
        last = copied + len(rest)
        if rest and rest[-1].key != self._keys.entry(last):
            self._read(copied + 1, last)  # The listing has a gap, and this names it.
        return last

    def _find_copies(self) -> int:
        """The number of the last entry that a bundle or the tail holds."""
        self._unread_bundles = {
            number_in(item.key) for item in self._store.scan(self._keys.bundles)
        }
        bundled = max(self._unread_bundles, default=0)
        self._read_copies({bundled + 1: self._keys.tail(bundled)})
        return max(self._copies, default=bundled)

    def _read(self, first: int, last: int) -> list[Entry]:
        bundles = {end for end in self._unread_bundles if first <= end < last + BUNDLE_SIZE}
        self._unread_bundles -= bundles
        self._read_copies({end - BUNDLE_SIZE + 1: self._keys.bundle(end) for end in bundles})
        numbers = range(first, last + 1)
        keys = [self._keys.entry(number) for number in numbers if number not in self._copies]
        originals = zip(self._store.read_many(keys), keys, strict=True)
        found = (self._copies.get(number) or next(originals) for number in numbers)
        return [
            codec.decode(data, number, _place(self._store, key))
            for number, (data, key) in enumerate(found, first)
        ]

    def _read_copies(self, by_first_entry: dict[int, str]) -> None:
        found = self._store.read_many(by_first_entry.values())
        for (first, key), data in zip(by_first_entry.items(), found, strict=True):
            lines = [] if data is None else _unzip(self._store, key, data).splitlines()
            self._copies.update((number, (line, key)) for number, line in enumerate(lines, first))


def read_entry(store: Store, keys: SessionKeys, number: int) -> Entry | None:
    data = store.read(key := keys.entry(number))
    return None if data is None else codec.decode(data, number, _place(store, key))


def read_blob(store: Store, keys: SessionKeys, digest: str) -> bytes:
    data = read_zipped(store, key := keys.blob(digest))
    if data is None or hashlib.sha256(data).hexdigest() != digest:
        raise _damaged(store, key, "missing" if data is None else "corrupt")
    return data


def read_zipped(store: Store, key: str) -> bytes | None:
    data = store.read(key)
    return None if data is None else _unzip(store, key, data)


def _unzip(store: Store, key: str, data: bytes) -> bytes:
    try:
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise _damaged(store, key, "corrupt") from error


def _damaged(store: Store, key: str, how: str) -> StoreError:
    return StoreError(f"{_place(store, key)} is {how}: restore it from a backup.")


def _place(store: Store, key: str) -> str:
    return f"{store.location}/{key}"
