"""The latest raw events from providers, for debugging.

Recording keeps references and nothing more. Parsing, masking and cutting wait for the export.
"""

import json
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from nightloom.providers.model import Model
from nightloom.records import Json

MOST_RECORDS = 1000
MOST_CHARS = 512_000
MOST_EVENT_CHARS = 64_000
_ROOM_FOR_MARKERS = 200
_TOOL_FIELD_CHARS = 200
_TOOL_FIELDS = ("parameters", "input_schema", "parametersJsonSchema", "description")
_STREAMED_FIELDS = frozenset(
    (
        "text",
        "thinking",
        "partial_json",
        "content",
        "reasoning",
        "reasoning_content",
        "arguments",
        "delta",
    )
)

# More is held than is exported, so that a secret that lies across a cut is still recognised.
_SPARE_RECORDS = 200
_SPARE_CHARS = 16_000
_MOST_CHARS_HELD_WHOLE = 1_000_000

Mask = Callable[[str], str]


class _Record(NamedTuple):
    sequence: int
    at: float
    response: int
    text: str
    size: int
    tail: str = ""
    """If set, the middle of the event is gone and `text` is its head."""


class RawEventBuffer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._records: deque[_Record] = deque()
        self._held_chars = self._total_chars = self._sequence = self._response = 0

    def begin_response(self, model: Model, status: int, headers: Mapping[str, str]) -> None:
        self._response += 1
        request_id = headers.get("request-id") or headers.get("x-request-id")
        line = f": nightloom-response status={status} model={model.name} api={model.api}"
        self.record((f"{line} requestId={request_id}" if request_id else line,))

    def note_failure(self, model: Model, why: str) -> None:
        self.record((f": nightloom-failure model={model.name} {why}",))

    def record(self, lines: tuple[str, ...]) -> None:
        text, tail = "\n".join(lines), ""
        size = len(text)
        if size > _MOST_CHARS_HELD_WHOLE:
            text, tail = text[:MOST_EVENT_CHARS], text[-MOST_EVENT_CHARS:]
        with self._lock:
            self._sequence += 1
            self._records.append(
                _Record(self._sequence, time.time(), self._response, text, size, tail)
            )
            self._total_chars += size
            self._held_chars += min(size, MOST_EVENT_CHARS)
            while (
                len(self._records) > MOST_RECORDS + _SPARE_RECORDS
                or self._held_chars > MOST_CHARS + 2 * MOST_EVENT_CHARS
            ):
                self._held_chars -= min(self._records.popleft().size, MOST_EVENT_CHARS)

    def export(self, mask: Mask) -> str:
        """The newest events that fit the limits, oldest first, as a stream of events."""
        with self._lock:
            records, dropped_chars = list(self._records), self._total_chars
        shown: list[str] = []
        room = MOST_CHARS - _ROOM_FOR_MARKERS
        newest = list(zip(records, _mask_across_events(records, mask), strict=True))[-MOST_RECORDS:]
        for record, text in reversed(newest):
            at = datetime.fromtimestamp(record.at, UTC).isoformat(timespec="milliseconds")
            block = f": nightloom-event n={record.sequence} ts={at}\n{_fit(record, text, mask)}\n\n"
            room -= len(block)
            if room < 0:
                break
            shown.append(block)
            dropped_chars -= record.size
        if records and (dropped := records[-1].sequence - len(shown)):
            shown.append(f": nightloom-debug-dropped records={dropped} chars={dropped_chars}\n\n")
        return "".join(reversed(shown)).encode(errors="replace").decode()


@dataclass
class _Line:
    text: str
    value: Any = None
    """The JSON of a data line."""
    is_changed: bool = False

    def __str__(self) -> str:
        return (
            f"data: {json.dumps(self.value, ensure_ascii=False)}" if self.is_changed else self.text
        )


def _parse(text: str) -> list[_Line]:
    lines = [_Line(line) for line in text.split("\n")]
    for line in lines:
        if line.text.startswith("data:"):
            try:
                line.value = json.loads(line.text[5:])
            except (ValueError, RecursionError):
                continue
    return lines


def _objects_in(value: Any) -> Iterator[tuple[str, Json]]:
    """Every object at any depth, with the keys that lead to it."""
    pending = [("", value)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict):
            yield path, value
            pending += [(f"{path}/{key}", item) for key, item in value.items()]
        elif isinstance(value, list):
            pending += [(path, item) for item in reversed(value)]


def _mask_across_events(records: list[_Record], mask: Mask) -> list[str]:
    """Where streamed fragments add up to a secret, the last gets their whole text, masked."""
    events = [_parse(record.text) for record in records]
    streams: dict[tuple[int, str, str], list[tuple[_Line, Json]]] = defaultdict(list)
    for record, lines in zip(records, events, strict=True):
        for line in lines:
            for path, holder in _objects_in(line.value):
                for key in _STREAMED_FIELDS.intersection(holder):
                    if isinstance(holder[key], str):
                        streams[record.response, path, key].append((line, holder))
    for (_, _, key), fragments in streams.items():
        whole = "".join(holder[key] for _, holder in fragments)
        if (masked := mask(whole)) != whole:
            for line, holder in fragments:
                line.is_changed, holder[key] = True, ""
            fragments[-1][1][key] = masked
    return ["\n".join(map(str, lines)) for lines in events]


def _fit(record: _Record, text: str, mask: Mask) -> str:
    text = mask(text)
    if not record.tail and len(text) <= MOST_EVENT_CHARS:
        return text
    budget = MOST_EVENT_CHARS - _ROOM_FOR_MARKERS
    ending = f"\n: nightloom-debug-truncated originalChars={record.size}"
    if record.tail:
        head, tail, size = text[:-_SPARE_CHARS], mask(record.tail)[_SPARE_CHARS:], record.size
    else:
        head = tail = _compact_tools(text)
        size = len(head)
        if size <= budget:
            return head + ending
    head, tail = head[: budget // 2], tail[-(budget // 2) :]
    elided = size - len(head) - len(tail)
    return f"{head}…\n: nightloom-debug-elided chars={elided}\n…{tail}{ending}"


def _compact_tools(text: str) -> str:
    lines = _parse(text)
    for line in lines:
        for path, holder in _objects_in(line.value):
            if "/tools" in path:
                for key in holder.keys() & _TOOL_FIELDS:
                    line.is_changed, holder[key] = True, _shortened(holder[key])
    return "\n".join(map(str, lines))


def _shortened(value: Any) -> Any:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    extra = len(text) - _TOOL_FIELD_CHARS
    return f"{text[:_TOOL_FIELD_CHARS]}… (+{extra} chars)" if extra > 0 else value
