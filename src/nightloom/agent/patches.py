"""A stored session's patch."""

from nightloom.session.kept_patch import kept_patch
from nightloom.session.log import SessionLog
from nightloom.store import Store


def current_patch(store: Store, session: str) -> bytes:
    if (patch := kept_patch(store, session)) is not None:
        return patch
    # The session is running or was killed, so its patch is still in its checkpoints.
    from nightloom.agent.replay import replayed

    with replayed(SessionLog.load(store, session)) as workspace:
        return workspace.patch()
