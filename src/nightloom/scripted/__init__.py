"""A strict, scripted model provider on loopback, for the demo, the tests and the benchmarks.

It shares no code with `nightloom.providers`, so it is an independent check of them.
"""

from nightloom.scripted.billing import Usage
from nightloom.scripted.script import (
    Call,
    Cut,
    Empty,
    ScriptedModel,
    Stall,
    Status,
    Step,
    StreamError,
    bash,
    call,
    say,
)
from nightloom.scripted.seen import Block, SeenRequest
from nightloom.scripted.server import ScriptedProvider

__all__ = [
    "Block",
    "Call",
    "Cut",
    "Empty",
    "ScriptedModel",
    "ScriptedProvider",
    "SeenRequest",
    "Stall",
    "Status",
    "Step",
    "StreamError",
    "Usage",
    "bash",
    "call",
    "say",
]
