"""What all entries share."""

from datetime import UTC, datetime

from pydantic import Field

from nightloom.providers.messages import Usage
from nightloom.records import Record


class BaseEntry(Record):
    id: int = 0
    """Position in the log, from 1. The log sets it."""
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Billed(BaseEntry):
    """An entry that records a paid request."""

    model: str
    usage: Usage
    cost_usd: float | None = None
    """None when the model has no known price."""
    estimated: bool = False
    """The provider reported no usage, so the tokens were counted here."""


class StoredImage(Record):
    blob: str
    media_type: str
    width: int
    height: int


class Checkpoint(Record):
    """The workspace after a step, and the git objects that no earlier checkpoint holds."""

    tree: str
    head: str | None = None
    """The model's latest commit, if it made any."""
    pack: str | None = None
    """A small thin pack, in base64."""
    pack_blob: str | None = None
    """A larger one, as a blob."""
    withheld: tuple[str, ...] = ()
    """Files whose changes are not stored, because they hold a secret."""
