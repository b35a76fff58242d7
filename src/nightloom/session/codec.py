"""Entries to bytes and back."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from nightloom.errors import StoreError
from nightloom.records import Record
from nightloom.session.entries import Entry
from nightloom.session.entries.base import BaseEntry
from nightloom.session.entries.lifecycle import FORMAT_VERSION

E = TypeVar("E", bound=BaseEntry)
Mask = Callable[[str], str]

# Signatures and packs are opaque. Masking something in them that looks like a token ruins them.
OPAQUE_FIELDS = {"native", "checkpoint"}


def masked(entry: E, number: int, mask: Mask) -> E:
    """The entry as the log holds it: numbered, valid UTF-8, and free of secrets."""
    return type(entry).model_validate(_cleaned(entry, mask) | {"id": number})


def _cleaned(value: Any, mask: Mask) -> Any:
    if type(value) is str:
        return mask(value.encode(errors="replace").decode())
    if isinstance(value, Record):
        return {
            name: _cleaned(item, str if name in OPAQUE_FIELDS else mask) for name, item in value
        }
    if isinstance(value, dict):
        return {_cleaned(key, mask): _cleaned(item, mask) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(item, mask) for item in value]
    return value


def encode(entry: BaseEntry) -> bytes:
    return entry.model_dump_json(exclude_none=True).encode() + b"\n"


def decode(data: bytes | None, number: int, place: str) -> Entry:
    if data is None:
        raise StoreError(f"Entry {number} is missing: restore {place} from a backup.")
    if number == 1:
        _require_known_format(data, place)
    try:
        entry = _adapter().validate_json(data)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "union_tag_invalid":
            raise StoreError(
                f"{place} is an entry of the unknown type {problem['ctx']['tag']!r}: "
                "upgrade Nightloom to read it."
            ) from error
        raise StoreError(
            f"{place} is corrupt ({problem['msg']}): restore it from a backup."
        ) from error
    if entry.id != number or (entry.type == "start") != (number == 1):
        raise StoreError(f"{place} does not hold entry {number}: restore it from a backup.")
    return entry


def _require_known_format(data: bytes, place: str) -> None:
    with suppress(ValueError, KeyError, TypeError):
        if (version := json.loads(data)["format"]) > FORMAT_VERSION:
            raise StoreError(
                f"{place} is in format {version}, and this release reads up to "
                f"format {FORMAT_VERSION}: upgrade Nightloom."
            )


@cache
def _adapter() -> TypeAdapter[Entry]:
    return TypeAdapter(Entry)
