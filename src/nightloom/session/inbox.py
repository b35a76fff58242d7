"""Requests to a running session. Only its writer may append, so others leave them here."""

import time
import uuid

from pydantic import Field, ValidationError

from nightloom.errors import StoreError
from nightloom.records import Json, Record
from nightloom.session.keys import SessionKeys
from nightloom.store import Store


class Letter(Record):
    settings: Json = Field(default_factory=dict)
    """Settings to change before the next turn."""
    stop: str | None = None
    """A reason to stop now."""


def post(store: Store, session: str, letter: Letter) -> None:
    key = f"{SessionKeys(session).inbox}/{time.time_ns()}-{uuid.uuid4().hex[:8]}.json"
    store.write(key, letter.model_dump_json().encode())


def waiting_letters(store: Store, session: str) -> dict[str, Letter]:
    """By key, oldest first. The reader deletes a letter once it has acted on it."""
    letters = {}
    for item in store.scan(SessionKeys(session).inbox):
        try:
            if data := store.read(item.key):
                letters[item.key] = Letter.model_validate_json(data)
        except ValidationError as error:
            raise StoreError(f"{store.location}/{item.key} is corrupt: delete it.") from error
    return letters
