"""The typed entries of a session's log. docs/architecture.md describes the stored format."""

from typing import Annotated

from pydantic import Field

from nightloom.session.entries.context import ContextEntry
from nightloom.session.entries.conversation import Aside, Attachment, Prompt, Reply, ToolResult
from nightloom.session.entries.forge import Push
from nightloom.session.entries.lifecycle import (
    Base,
    Baseline,
    Claim,
    End,
    Patch,
    Start,
    Steer,
    Verdict,
)
from nightloom.session.entries.memory import MemoryEntry

Entry = Annotated[
    Start
    | Claim
    | Steer
    | Base
    | Baseline
    | Verdict
    | Patch
    | Push
    | End
    | Prompt
    | Reply
    | ToolResult
    | Aside
    | Attachment
    | MemoryEntry
    | ContextEntry,
    Field(discriminator="type"),
]
