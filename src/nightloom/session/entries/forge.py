"""Entries for what a session does on a forge."""

from typing import Literal

from nightloom.session.entries.base import BaseEntry


class Push(BaseEntry):
    """Appended before the push, so that a resume knows the commit on the forge for its own."""

    type: Literal["push"] = "push"
    branch: str
    commit: str
