"""Entries for what a session recalled, and what it left for later ones."""

from typing import Literal

from nightloom.records import Json
from nightloom.session.entries.base import BaseEntry

MemoryStep = Literal["recall", "retain", "reflect", "summarise", "consolidate"]


class MemorySwitch(BaseEntry):
    """The memory backend from here on. A session without this entry never had one."""

    type: Literal["memory"] = "memory"
    backend: str
    bank: str | None = None


class Recall(BaseEntry):
    """What memory adds to the system prompt, unchanged until the next switch."""

    type: Literal["recall"] = "recall"
    text: str


class Retain(BaseEntry):
    """A request to Hindsight, stored before it is sent so that every try is the same."""

    type: Literal["retain"] = "retain"
    through: int
    """The last entry that it covers."""
    operation: str
    server: str
    bank: str
    item: Json
    """One document, since the server keeps only such requests in order."""


class Retained(BaseEntry):
    """The server has accepted a retain."""

    type: Literal["retained"] = "retained"
    operation: str


class MemoryProblem(BaseEntry):
    type: Literal["memory-problem"] = "memory-problem"
    step: MemoryStep
    message: str


MemoryEntry = MemorySwitch | Recall | Retain | Retained | MemoryProblem
