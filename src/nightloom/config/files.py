"""Reading the files that a user names, up to a limit."""

import json
from pathlib import Path

from nightloom.errors import BadInput

MAX_BYTES = 1_000_000
MAX_ATTACHMENT_BYTES = 50 * 2**20


def read_limited(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path} ({error.strerror}): check the path.") from error
    return within_limit(data, path, limit)


def within_limit(data: bytes, origin: object, limit: int = MAX_BYTES) -> bytes:
    if len(data) > limit:
        raise BadInput(f"{origin} is larger than the limit of {limit / 1e6:g} MB: make it smaller.")
    return data


def as_text(data: bytes, origin: object, errors: str = "strict") -> str:
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        raise BadInput(f"{origin} is not text ({error.reason}): save it as UTF-8.") from error


def read_text(path: Path) -> str:
    return as_text(read_limited(path), path)


def read_attachment(path: Path) -> str:
    return as_text(read_limited(path, MAX_ATTACHMENT_BYTES), path, "replace")
