"""Writes the task runs that clients report, in batches.

Prefect's own recorder sits behind a queue that drops events when it is full, cannot be asked to
finish, and on SQLite reads every task run ever recorded for each batch.
Events are not kept once they have been turned into task runs.
"""

import asyncio
import logging
from collections import defaultdict
from typing import Any

from prefect.server.database import provide_database_interface
from prefect.server.events.schemas.events import ReceivedEvent
from prefect.server.services.task_run_recorder import (
    db_recordable_task_run_from_event,
    record_bulk_task_run_events,
)
from prefect.server.utilities.subscriptions import accept_prefect_socket
from sqlalchemy.dialects.sqlite import insert
from starlette.websockets import WebSocket

BATCH_SIZE = 150
BATCH_SECONDS = 1
MOST_WAITING = 2000

logger = logging.getLogger(__name__)


class Recorder:
    def __init__(self, writing: asyncio.Lock) -> None:
        self._writing = writing
        self._waiting: list[str] = []
        self._timer: asyncio.Task[None] | None = None

    async def listen(self, websocket: WebSocket) -> None:
        if await accept_prefect_socket(websocket):
            async for message in websocket.iter_text():
                self._waiting.append(message)
                if len(self._waiting) >= MOST_WAITING:
                    await self.flush()
                elif self._timer is None or self._timer.done():
                    self._timer = asyncio.create_task(self._flush_until_idle())

    async def flush(self) -> None:
        """Write everything received so far. New flows wait meanwhile, so no backlog builds up."""
        async with self._writing:
            messages, self._waiting = self._waiting, []
            for start in range(0, len(messages), BATCH_SIZE):
                await _record(messages[start : start + BATCH_SIZE])

    async def _flush_until_idle(self) -> None:
        while self._waiting:
            await asyncio.sleep(BATCH_SECONDS)
            await self.flush()


async def _record(messages: list[str]) -> None:
    """If the batch fails, Prefect takes each event alone: it knows the rare cases."""
    try:
        await _upsert(_task_events(messages))
    except Exception as error:
        logger.warning("A batch of task runs failed: %r", error)
        for message in messages:
            try:
                await record_bulk_task_run_events(_task_events([message]))
            except Exception:
                logger.exception("An event could not be recorded.")


def _task_events(messages: list[str]) -> list[ReceivedEvent]:
    return [
        event
        for event in map(ReceivedEvent.model_validate_json, messages)
        if event.event.startswith("prefect.task-run")
        and event.resource.get("prefect.orchestration") == "client"
    ]


async def _upsert(events: list[ReceivedEvent]) -> None:
    latest, states = {}, []
    for event in sorted(events, key=lambda event: event.occurred):
        run, row = db_recordable_task_run_from_event(event)
        assert run.state
        latest[run.id] = row
        states.append({"task_run_id": run.id, **run.state.model_dump()})
    rows_by_columns: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
    for row in latest.values():
        rows_by_columns[tuple(sorted(row))].append(row)
    database = provide_database_interface()
    runs, run_states = (
        database.Base.metadata.tables[name] for name in ("task_run", "task_run_state")
    )
    async with database.session_context(begin_transaction=True) as session:
        for columns, rows in rows_by_columns.items():
            new = insert(runs)
            upsert = new.on_conflict_do_update(
                index_elements=["id"],
                set_={name: new.excluded[name] for name in (*columns, "updated") if name != "id"},
                where=runs.c.state_timestamp < new.excluded.state_timestamp,
            )
            await session.execute(upsert, rows)
        if states:
            new_states = insert(run_states).on_conflict_do_nothing(["id"])
            await session.execute(new_states, states)
