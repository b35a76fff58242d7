"""Object storage behind one small interface: a folder, or S3."""

from pathlib import Path

from nightloom.errors import BadInput
from nightloom.home import store_location
from nightloom.store.base import Store
from nightloom.store.folder import FolderStore

__all__ = ["Store", "open_store", "require_exclusive_creation"]


def open_store(location: str | None = None) -> Store:
    location = location or store_location()
    if location.startswith("s3://"):
        from nightloom.store.s3 import S3Store  # boto3 takes a fifth of a second to import

        return S3Store(location)
    if "://" in location:
        raise BadInput(f"Cannot store at {location}: give a folder or s3://bucket/prefix.")
    return FolderStore(Path(location).expanduser().resolve())


def require_exclusive_creation(store: Store) -> None:
    """Appending is the only lock, so a store that lets two writers create one key is unsafe."""
    if store.create("probe", b"") and store.create("probe", b""):
        raise BadInput(
            f"{store.location} ignores conditional writes (If-None-Match), so two runs could "
            "overwrite each other: use a store that honours them, such as S3 or MinIO."
        )
