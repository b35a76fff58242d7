"""The one interface to object storage."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class StoredObject:
    key: str
    size: int
    modified: float
    """Seconds since the epoch, by the store's clock."""


class Store(Protocol):
    """Keys are paths with `/`. Failures are `StoreError`s, raised once retrying has not helped."""

    location: str
    is_remote: bool

    def read(self, key: str) -> bytes | None: ...

    def read_many(self, keys: Iterable[str]) -> list[bytes | None]: ...

    def create(self, key: str, data: bytes) -> bool:
        """Write only if the key is absent. Of several writers, exactly one gets True."""

    def write(self, key: str, data: bytes) -> None: ...

    def scan(self, folder: str, after: str = "") -> list[StoredObject]:
        """Everything below `folder` whose key sorts after `after`, in key order."""

    def delete(self, keys: Iterable[str]) -> None: ...
