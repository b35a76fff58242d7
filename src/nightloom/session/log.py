"""The append-only log that is a session's only state."""

import gzip
import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from typing import Any, Protocol, TypeVar, cast

from nightloom.errors import LostSession, StoreError
from nightloom.providers.messages import Image
from nightloom.session import codec
from nightloom.session.codec import E, Mask
from nightloom.session.entries import Entry
from nightloom.session.entries.base import StoredImage
from nightloom.session.entries.lifecycle import Claim, End, Start
from nightloom.session.keys import BUNDLE_SIZE, SessionKeys
from nightloom.session.reading import LogReader, read_blob, read_entry
from nightloom.store import Store


class Projection(Protocol):
    """A function of the log, computed one entry at a time so that no turn rereads the rest."""

    def apply(self, entry: Entry) -> None: ...


P = TypeVar("P", bound=Projection)


class SessionLog:
    def __init__(self, store: Store, session: str, mask: Mask = str) -> None:
        self.store = store
        self.session = session
        self.keys = SessionKeys(session)
        self.mask = mask
        self.entries: list[Entry] = []
        self.watchers: list[Callable[[Entry], None]] = []
        """Each is called with what `append` has stored."""
        self._projections: dict[type[Any], tuple[Any, int]] = {}
        self._lock = threading.RLock()
        self._writer = ThreadPoolExecutor(1, "log-writer")
        self._last_write: Future[None] | None = None

    @classmethod
    def load(cls, store: Store, session: str, mask: Mask = str) -> "SessionLog":
        log = cls(store, session, mask)
        log.entries = LogReader(store, session).oldest_first()
        return log

    @property
    def start(self) -> Start:
        return cast(Start, self.entries[0])

    def latest(self, kind: type[E]) -> E | None:
        return cast("E | None", self.view(_Latest).by_type.get(kind))

    def every(self, kind: type[E]) -> list[E]:
        return [entry for entry in self.entries if isinstance(entry, kind)]

    def view(self, kind: type[P]) -> P:
        """The projection `kind`, brought up to date. Its constructor takes no arguments."""
        with self._lock:
            projection, seen = self._projections.get(kind) or (kind(), 0)
            for entry in self.entries[seen:]:
                projection.apply(entry)
            self._projections[kind] = projection, len(self.entries)
            return cast(P, projection)

    def catch_up(self) -> None:
        """Read what another process has appended since."""
        self._last_write = None
        while entry := self._next_stored():
            self.entries.append(entry)

    def append(self, entry: E) -> E:
        """Store the entry and return it as stored. After one failure, every append fails."""
        with self._lock:
            self.flush()
            entry = codec.masked(entry, len(self.entries) + 1, self.mask)
            self._last_write = self._writer.submit(self._write, entry)
            self.flush()
            self.entries.append(cast(Entry, entry))
            for watcher in self.watchers:
                watcher(self.entries[-1])
            return entry

    def append_behind(self, entry: E, complete: Callable[[E], E]) -> E:
        """Show the entry to projections now; store `complete(entry)` while the caller goes on.

        Nothing is stored after it until it is. Call `flush` before acting on the world.
        """

        def complete_and_write() -> None:
            self.entries[entry.id - 1] = cast(Entry, completed := complete(entry))
            self._write(completed)

        with self._lock:
            self.flush()
            entry = codec.masked(entry, len(self.entries) + 1, self.mask)
            self.entries.append(cast(Entry, entry))
            self._last_write = self._writer.submit(complete_and_write)
            return entry

    @property
    def is_writable(self) -> bool:
        return not (self._last_write and self._last_write.exception())

    def require_ownership(self) -> None:
        """Raise if another process has claimed the session, without waiting for an append."""
        if isinstance(self._next_stored(), Claim):
            raise self._lost()

    def exclusive(self) -> AbstractContextManager[object]:
        """No other thread appends during the block, so the next entry's id is known."""
        return self._lock

    def flush(self) -> None:
        if self._last_write:
            self._last_write.result()

    def close(self) -> None:
        self._writer.shutdown()

    def put_blob(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        self.store.create(self.keys.blob(digest), gzip.compress(data, 3, mtime=0))
        return digest

    def blob(self, digest: str) -> bytes:
        return read_blob(self.store, self.keys, digest)

    def put_image(self, image: Image) -> StoredImage:
        return StoredImage(
            blob=self.put_blob(image.data),
            media_type=image.media_type,
            width=image.width,
            height=image.height,
        )

    def image(self, stored: StoredImage) -> Image:
        return Image(stored.media_type, self.blob(stored.blob), stored.width, stored.height)

    def _write(self, entry: E) -> None:
        key, data = self.keys.entry(entry.id), codec.encode(entry)
        # When the store's answer to a write is lost, the retry finds our own bytes there.
        if not self.store.create(key, data) and self.store.read(key) != data:
            raise self._lost()
        if self.store.is_remote:
            self._copy_through(entry)

    def _copy_through(self, entry: E) -> None:
        """Without its copies a log only loads more slowly, so failing to write one is no error."""
        bundled = (entry.id - 1) // BUNDLE_SIZE * BUNDLE_SIZE
        is_full = entry.id == bundled + BUNDLE_SIZE
        if is_full or isinstance(entry, End):
            key = self.keys.bundle(entry.id) if is_full else self.keys.tail(bundled)
            lines = b"".join(map(codec.encode, [*self.entries[bundled : entry.id - 1], entry]))
            with suppress(StoreError):
                self.store.write(key, gzip.compress(lines, 6, mtime=0))

    def _next_stored(self) -> Entry | None:
        return read_entry(self.store, self.keys, len(self.entries) + 1)

    def _lost(self) -> LostSession:
        return LostSession(
            f"Another process took over session {self.session}, so this one stopped: "
            f"`nightloom show {self.session}` has its progress."
        )


class _Latest:
    def __init__(self) -> None:
        self.by_type: dict[type[object], Entry] = {}

    def apply(self, entry: Entry) -> None:
        self.by_type[type(entry)] = entry
