"""What all encoders share. Each message is encoded once; a request only joins the bytes."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from nightloom.config.models import Effort
from nightloom.providers.messages import (
    AssistantMessage,
    Image,
    Message,
    Part,
    Reasoning,
    Request,
    Text,
    ToolMessage,
    UserMessage,
)
from nightloom.providers.model import Model
from nightloom.records import Json

CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
THINKING_BUDGETS = {"low": 2048, "medium": 8192, "high": 24_576}
NO_TEXT = "(empty)"
_CONTINUE = UserMessage(("Continue.",))
_MARKS_ON_MESSAGES = 3
_RESULTS_WITHIN_CACHE_LOOKBACK = 8


@dataclass(frozen=True)
class HttpRequest:
    path: str
    """Follows the base URL."""
    headers: dict[str, str]
    body: list[bytes]
    """JSON in parts, so that megabytes of images are not copied for each request."""


@dataclass(frozen=True, slots=True)
class Piece:
    """One message as JSON. Neighbours of one role share a `Frame`."""

    role: str
    json: bytes
    mark_at: int = 0
    """Where a cache mark fits, counted from the end; 0 if nowhere."""
    is_result: bool = False
    postponed: "Piece | None" = None
    """A tool's images, which must wait until all results of the turn have been given."""


class Frame(NamedTuple):
    opening: bytes = b""
    separator: bytes = b","
    closing: bytes = b""


EncodeMessage = Callable[[Model, Message], Piece | None]


def dump(value: Any) -> bytes:
    """Lone surrogates, which every API rejects, are replaced."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def dump_items(values: list[Json]) -> bytes:
    return dump(values)[1:-1]


def base64_of(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_of(image)}"


def bearer(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def tool_name(name: str) -> str:
    """A name that a model made up must not get its history rejected."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


def effort_word(model: Model) -> str | None:
    if model.quirks.thinking == "none" or model.effort is None:
        return None
    if model.effort == "off" and not model.quirks.always_thinks:
        return "none"
    effort: Effort = "low" if model.effort == "off" else model.effort
    return dict(model.quirks.raised_efforts).get(effort, effort)


def user_content(message: UserMessage) -> list[str | Image]:
    return [x for x in message.content if isinstance(x, Image) or x.strip()] or [NO_TEXT]


def result_text(message: ToolMessage) -> str:
    return message.text if message.text.strip() else NO_TEXT


def result_piece(
    model: Model,
    message: ToolMessage,
    role: str,
    item: Json,
    encode: EncodeMessage,
    mark_at: int = 0,
) -> Piece:
    """A tool's result, with its images in a user message to follow."""
    images = None
    if message.images:
        images = encode(model, UserMessage((f"From call {message.call_id}:", *message.images)))
    return Piece(role, dump(item), mark_at, is_result=True, postponed=images)


def replayable_parts(model: Model, message: AssistantMessage) -> list[Part]:
    """Nothing, for a turn with neither text nor calls."""
    parts = list(message.parts)
    if message.model != model.name:
        parts = [p.model_copy(update={"native": None}) for p in parts if p.type != "reasoning"]
    parts = [p for p in parts if not isinstance(p, Text) or p.text.strip() or _is_signed(p)]
    while parts and isinstance(parts[-1], Reasoning):
        parts.pop()
    says_something = any(p.type == "call" or (p.type == "text" and p.text.strip()) for p in parts)
    return parts if says_something else []


def _is_signed(text: Text) -> bool:
    return "thoughtSignature" in (text.native or {})


@lru_cache(maxsize=64)
def _memory(model: Model, encode: EncodeMessage) -> WeakKeyDictionary[Message, Piece | None]:
    return WeakKeyDictionary()


def encode_messages(model: Model, request: Request, encode: EncodeMessage) -> list[Piece | None]:
    memory = _memory(model, encode)
    pieces = []
    for message in request.messages:
        try:
            pieces.append(memory[message])
        except KeyError:
            pieces.append(memory.setdefault(message, encode(model, message)))
    return pieces


def add_cache_marks(pieces: list[Piece | None], request: Request) -> None:
    wanted = [len(pieces) - 1, *_end_of_previous_request(pieces), *request.cache_edges]
    add_marks(pieces, wanted, CACHE_MARK)


def add_marks(pieces: list[Piece | None], wanted: Iterable[int], mark: Json) -> None:
    """Each goes on the nearest piece, at or before its index, that can take one."""
    last = len(pieces) - 1
    places = []
    for index in wanted:
        markable = (i for i in range(min(index, last), -1, -1) if (p := pieces[i]) and p.mark_at)
        places.append(next(markable, -1))
    for index in list(dict.fromkeys(i for i in places if i >= 0))[:_MARKS_ON_MESSAGES]:
        piece = pieces[index]
        assert piece
        view, at = memoryview(piece.json), piece.mark_at
        marked = b"".join((view[:at], b",", dump(mark)[1:-1], view[at:]))
        pieces[index] = Piece(piece.role, marked, 0, piece.is_result, piece.postponed)


def _end_of_previous_request(pieces: list[Piece | None]) -> list[int]:
    """A mark finds cached prefixes up to 20 blocks back, which a turn of many calls exceeds."""
    for index in range(len(pieces) - 1, 0, -1):
        if (piece := pieces[index]) and piece.role == "assistant":
            return [index - 1] if len(pieces) - index > _RESULTS_WITHIN_CACHE_LOOKBACK else []
    return []


def arrange(model: Model, pieces: list[Piece | None], encode: EncodeMessage) -> list[Piece]:
    """A legal order: the user speaks first, last, and between any two assistant turns."""
    nudge = encode(model, _CONTINUE)
    assert nudge
    ordered: list[Piece] = []
    postponed: list[Piece] = []
    user_is_due = True
    for piece in filter(None, pieces):
        if postponed and not piece.is_result:
            ordered += postponed
            postponed = []
        is_reply = piece.role == "assistant"
        if is_reply and user_is_due:
            ordered.append(nudge)
        user_is_due = is_reply
        ordered.append(piece)
        if piece.postponed:
            postponed.append(piece.postponed)
    return ordered + postponed + ([nudge] if user_is_due else [])


def join_body(
    fields: Json, list_name: str, pieces: list[Piece], frames: Mapping[str, Frame]
) -> list[bytes]:
    """`fields` as a JSON object, with the framed pieces as one more field."""
    between = {
        before: {
            after: old.separator if before == after else old.closing + b"," + new.opening
            for after, new in frames.items()
        }
        for before, old in frames.items()
    }
    role = pieces[0].role
    body = [dump(fields | {list_name: []})[:-2], frames[role].opening, pieces[0].json]
    for piece in pieces[1:]:
        body += between[role][piece.role], piece.json
        role = piece.role
    return [*body, frames[role].closing, b"]}"]
