"""The patch that a session stored when it ended."""

from nightloom.session.entries.lifecycle import Patch
from nightloom.session.keys import SessionKeys
from nightloom.session.progress import checkpoints_in
from nightloom.session.reading import LogReader, read_blob
from nightloom.store import Store


def kept_patch(store: Store, session: str) -> bytes | None:
    """None if the files have changed since. Reads back no further than the last checkpoint."""
    patch = None
    for entry in LogReader(store, session).newest_first():
        if isinstance(entry, Patch):
            patch = patch or entry
        elif checkpoints := checkpoints_in([entry]):
            if not patch or patch.tree != checkpoints[0].tree:
                return None
            return read_blob(store, SessionKeys(session), patch.blob)
    return b""
