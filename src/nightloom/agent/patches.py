"""A stored session's patch."""

from nightloom.session import codec
from nightloom.session.entries.lifecycle import Patch
from nightloom.session.log import SessionLog
from nightloom.session.progress import checkpoints_in
from nightloom.store import Store


def current_patch(log: SessionLog) -> bytes:
    patch, checkpoints = log.latest(Patch), checkpoints_in(log.entries)
    if not checkpoints:
        return b""
    if patch and patch.tree == checkpoints[-1].tree:
        return log.blob(patch.blob)
    # The session is running or was killed, so its patch is still in its checkpoints.
    from nightloom.agent.replay import replayed

    with replayed(log) as workspace:
        return workspace.patch()


def final_patch(store: Store, session: str) -> bytes:
    """That of a session that has ended, read from the end of its log and not the whole of it."""
    log = SessionLog(store, session)
    for number in range(len(store.scan(log.keys.entries)), 0, -1):
        key = log.keys.entry(number)
        entry = codec.decode(store.read(key), number, f"{store.location}/{key}")
        if isinstance(entry, Patch):
            return log.blob(entry.blob)
    return b""
