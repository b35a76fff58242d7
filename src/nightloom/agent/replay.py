"""A session's files as of some turn, rebuilt from its checkpoints."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nightloom.config.loading import merged
from nightloom.errors import BadInput
from nightloom.secrets import Secrets
from nightloom.session.entries.conversation import Reply
from nightloom.session.entries.lifecycle import Base
from nightloom.session.log import SessionLog
from nightloom.session.progress import checkpoints_in, stored_settings
from nightloom.stopping import StopSignal
from nightloom.workspace.source import Source
from nightloom.workspace.workspace import Workspace


@contextmanager
def replayed(log: SessionLog, turn: int | None = None) -> Iterator[Workspace]:
    base, replies = log.latest(Base), log.every(Reply)
    if base is None:
        raise BadInput(f"Session {log.session} has no files: it ended before its clone was made.")
    if turn is not None and not 0 <= turn <= len(replies):
        raise BadInput(f"Session {log.session} has no turn {turn}: choose 0 to {len(replies)}.")
    later_turns = replies[turn:] if turn is not None else []
    entries = log.entries[: later_turns[0].id] if later_turns else log.entries
    source = Source.parse(merged(stored_settings(log))["repos"][0])
    with tempfile.TemporaryDirectory(prefix="nightloom-") as folder:
        workspace = Workspace.clone(
            source,
            Path(folder),
            revision=base.commit,
            secrets=Secrets.from_environment(),
            stop=StopSignal(),
        )
        workspace.restore(checkpoints_in(entries), log.blob, base.checkpoint)
        yield workspace
