"""A retain's way to the server: written to the log, then accepted, then stored.

The server accepts a retain at once and stores it later, which fails when its own model does.
"""

import threading
import uuid
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from nightloom.config.memory import HindsightSettings
from nightloom.memory.base import MemoryFailure
from nightloom.memory.hindsight.client import Client, HindsightFailure, Refused
from nightloom.memory.hindsight.retains import Attempts, Items
from nightloom.records import Json
from nightloom.session.entries.memory import Retain, Retained
from nightloom.session.excerpts import one_line
from nightloom.session.log import SessionLog
from nightloom.session.remembered import Remembered


@dataclass(frozen=True)
class Unstored:
    retain: Retain
    has_failed: bool
    """Otherwise the server is still at work on it."""
    cause: str


class Outbox:
    def __init__(self, client: Client, settings: HindsightSettings, bank: str, tag: str) -> None:
        self._client, self._settings, self._bank, self._tag = client, settings, bank, tag
        self._due_through = 0
        self._queueing = threading.Lock()
        self._has_set_missions = False
        self._stored: set[str] = set()

    def take_due(self, log: SessionLog) -> int | None:
        """The last entry of a retain that has fallen due since the previous call."""
        attempts, settings = log.view(Attempts), self._settings
        covered = max(self._due_through, log.view(Remembered).retained_through)
        turns = len(attempts.turns) - bisect_right(attempts.turns, covered)
        is_nth_turn = settings.auto_retain and turns >= settings.retain_every_n_turns
        if not is_nth_turn and attempts.urgent <= covered:
            return None
        self._due_through = len(attempts.of_entry) - 1
        return self._due_through

    def queue(self, log: SessionLog, through: int) -> None:
        """Put what is new into the log as retains."""
        place = {"server": self._settings.api_url, "bank": self._bank}
        with self._queueing:
            for last, item in Items(log, self._settings, self._tag).new(through):
                log.append(Retain(through=last, operation=str(uuid.uuid4()), item=item, **place))

    def send(self, log: SessionLog) -> None:
        """The server applies an operation once, however often it arrives."""
        refusal = None
        for retain in log.view(Remembered).unsent:
            self._set_missions(retain.bank)
            body = {"items": [retain.item], "async": True, "operation_id": retain.operation}
            try:
                ms = self._settings.retain_timeout_ms
                answer = self._client.request("POST", retain.bank, "memories", body=body, ms=ms)
            except Refused as failure:
                refusal = failure
                continue
            if not answer.get("success"):
                raise self._client.unintelligible()
            log.flush()  # Waiting for a checkpoint inside `append` would hold up the turn.
            log.append(Retained(operation=retain.operation))
        if refusal:
            raise refusal

    def unstored(self, log: SessionLog) -> Iterator[Unstored]:
        """The retains that the server has accepted and not stored, oldest first."""
        for retain in _without_replaced(log.every(Retain)):
            if retain.operation in self._stored:
                continue
            operation = self._operation(retain)
            if (status := operation.get("status")) in ("pending", "processing", "failed"):
                cause = str(operation.get("error_message")).partition("\n")[0]
                yield Unstored(retain, status == "failed", one_line(cause, 200))
            elif status == "completed":
                self._stored.add(retain.operation)

    def raise_if_failed(self, log: SessionLog) -> None:
        """An early warning, for a request or two. The next run looks at every retain."""
        with suppress(HindsightFailure):
            if (oldest := next(self.unstored(log), None)) and oldest.has_failed:
                raise self.failure(oldest, "a retain")

    def retry(self, retain: Retain) -> None:
        """Sending it again would do nothing, since the server knows its id."""
        with suppress(Refused):  # Another run has retried it.
            self._client.request("POST", retain.bank, "operations", retain.operation, "retry")

    def failure(self, failed: Unstored, which: str) -> MemoryFailure:
        return MemoryFailure(
            f"{self._client.name} failed to store {which} ({failed.cause}): "
            "check the server's model, then run `nightloom memory rebuild`."
        )

    def _operation(self, retain: Retain) -> Json:
        try:
            return self._client.request("GET", retain.bank, "operations", retain.operation)
        except HindsightFailure as failure:
            if failure.status != 403:  # A key may be allowed to retain and not to look.
                raise
            return {}

    def _set_missions(self, bank: str) -> None:
        """Without one there is nothing to prepare, since a retain creates its bank."""
        missions = {
            "reflect_mission": self._settings.bank_mission,
            "retain_mission": self._settings.retain_mission,
        }
        given = {key: text for key, text in missions.items() if text}
        if given and bank == self._bank and not self._has_set_missions:
            self._client.request("PUT", bank, body=given)
            self._has_set_missions = True


def _without_replaced(retains: list[Retain]) -> list[Retain]:
    """Retrying an attempt's earlier verdict would overwrite its later one."""
    latest = {(each.bank, each.item["document_id"]): each for each in retains}
    return [
        each
        for each in retains
        if "update_mode" in each.item or latest[each.bank, each.item["document_id"]] is each
    ]
