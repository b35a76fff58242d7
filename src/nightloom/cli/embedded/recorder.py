"""Writes the task runs that clients report, in batches.

Prefect's own recorder sits behind a queue that drops events when it is full, and cannot be asked
to finish. Events are not kept once they have been turned into task runs.
"""

import asyncio
import logging

from prefect.server.events.schemas.events import ReceivedEvent
from prefect.server.services.task_run_recorder import record_bulk_task_run_events
from prefect.server.utilities.subscriptions import accept_prefect_socket
from starlette.websockets import WebSocket

BATCH_SIZE = 300
BATCH_SECONDS = 1


class Recorder:
    def __init__(self, writing: asyncio.Lock) -> None:
        self._writing = writing
        self._flushing = asyncio.Lock()
        self._waiting: list[str] = []
        self._timer: asyncio.Task[None] | None = None

    async def listen(self, websocket: WebSocket) -> None:
        if await accept_prefect_socket(websocket):
            async for message in websocket.iter_text():
                self._waiting.append(message)
                if self._timer is None or self._timer.done():
                    self._timer = asyncio.create_task(self._flush_until_idle())

    async def flush(self) -> None:
        """Write everything received so far."""
        async with self._flushing:
            messages, self._waiting = self._waiting, []
            for start in range(0, len(messages), BATCH_SIZE):
                async with self._writing:
                    await _record(messages[start : start + BATCH_SIZE])

    async def _flush_until_idle(self) -> None:
        while self._waiting:
            await asyncio.sleep(BATCH_SECONDS)
            await self.flush()


async def _record(messages: list[str]) -> None:
    """A batch that fails is split, so that one bad event costs no other."""
    try:
        events = [ReceivedEvent.model_validate_json(message) for message in messages]
        await record_bulk_task_run_events([event for event in events if _is_task_state(event)])
    except Exception:
        if len(messages) == 1:
            logging.getLogger(__name__).exception("An event could not be recorded.")
            return
        await _record(messages[: len(messages) // 2])
        await _record(messages[len(messages) // 2 :])


def _is_task_state(event: ReceivedEvent) -> bool:
    from_client = event.resource.get("prefect.orchestration") == "client"
    return from_client and event.event.startswith("prefect.task-run")
