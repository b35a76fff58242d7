"""What the dashboard shows of a run: its name, tags and artifacts.

Every call is made on a thread of its own, so a server that is away holds up no work.
"""

import logging
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import cast
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext

from nightloom.agent.session import Session
from nightloom.fleet.record import FleetResult
from nightloom.reports import artifacts
from nightloom.session.progress import Progress
from nightloom.tasks.events import announce_end
from nightloom.wording.markdown import text
from nightloom.wording.results import repo_name, session_title

FIRST_DRAWING_SECONDS = 2
PROGRESS_SECONDS = 20
FLEET_SECONDS = 5
LAST_DRAWING_SECONDS = 2

logger = logging.getLogger(__name__)


def current_run() -> tuple[SyncPrefectClient, FlowRun]:
    context = FlowRunContext.get()
    assert context and context.flow_run
    return cast(SyncPrefectClient, context.client), context.flow_run


@contextmanager
def show_session(session: Session) -> Iterator[None]:
    """Name the current flow run, keep its progress up to date, and leave a closing artifact."""
    client, run = current_run()
    start, progress, closing = session.log.start, _Artifact("progress"), _Artifact("markdown")
    labels = {"job": start.job.get("name"), "repo": repo_name(start.repo), "run": start.run}
    # Tags set on `run` itself would travel with each of its tasks' events.
    tags = {*run.tags, *(f"{kind}:{name}" for kind, name in labels.items() if name)}
    run.name = session_title(start)

    def has_ended() -> bool:
        return bool(session.unstored_end or session.log.view(Progress).end)

    def name() -> None:
        client.update_flow_run(run.id, name=run.name, tags=sorted(tags))

    def draw(is_last: bool) -> None:
        if is_last and has_ended():
            # The Artifacts page has a card for each key, and a fleet's sessions would flood it.
            key = None if start.run else _key(f"receipt {labels['job'] or ''} {labels['repo']}")
            closing.show(artifacts.closing(session), text(run.name), key)
        progress.show(*artifacts.progress(session))

    with _redrawn(draw, PROGRESS_SECONDS, first=name):
        try:
            yield
        finally:
            if has_ended():
                announce_end(session)


@contextmanager
def show_fleet() -> Iterator[Callable[[FleetResult], None]]:
    """Gives a function to call with the run's standing. The latest is drawn every few seconds."""
    latest: deque[FleetResult] = deque(maxlen=1)
    overview, share = _Artifact("markdown"), _Artifact("progress")

    def draw(_is_last: bool) -> None:
        for fleet in list(latest):
            key = _key(f"fleet {fleet.name or ''}")
            overview.show(artifacts.fleet_overview(fleet), text(fleet.message), key)
            share.show(*artifacts.fleet_progress(fleet))

    with _redrawn(draw, FLEET_SECONDS):
        yield latest.append


class _Artifact:
    """One artifact of the current flow run, created when first shown and then edited."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._id: UUID | None = None
        self._shown: ArtifactUpdate | None = None

    def show(self, data: str | float, description: str, key: str | None = None) -> None:
        client, run = current_run()
        content = ArtifactUpdate(data=data, description=description)
        if self._id is None:
            new = ArtifactCreate(
                type=self._kind, key=key, flow_run_id=run.id, data=data, description=description
            )
            self._id = client.create_artifact(new).id
        elif content != self._shown:
            client.update_artifact(self._id, content)
        self._shown = content


def _key(words: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", words.lower()))


@contextmanager
def _redrawn(
    draw: Callable[[bool], None], seconds: float, first: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Call `draw(False)` every so often, and `draw(True)` as the block ends."""
    client, _ = current_run()
    done = threading.Event()

    def keep_drawing() -> None:
        is_set_up, pause = _attempt(first), float(FIRST_DRAWING_SECONDS)
        while not done.wait(pause):
            is_set_up, pause = is_set_up or _attempt(first), seconds
            _attempt(lambda: draw(False))
        _attempt(lambda: draw(True))
        if not is_set_up:
            _attempt(first)
        client.__exit__(None, None, None)

    # A busy server may answer after the flow has let go of its client.
    client.__enter__()
    thread = threading.Thread(
        target=copy_context().run, args=(keep_drawing,), name="dashboard", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(LAST_DRAWING_SECONDS)


def _attempt(call: Callable[[], None]) -> bool:
    try:
        call()
    except Exception:
        logger.debug("The dashboard was not updated.", exc_info=True)
        return False
    return True
