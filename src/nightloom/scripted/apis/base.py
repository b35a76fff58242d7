"""What the four APIs have in common."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nightloom.scripted.billing import Usage
from nightloom.scripted.script import ScriptedModel, Step
from nightloom.scripted.seen import Block, Json, Rejected, SeenRequest
from nightloom.scripted.signatures import is_genuine, sign

CHARACTERS_PER_EVENT = 64
HANDOFF_WORDS = "Summarise the work so far"


@dataclass(frozen=True)
class Reply:
    request: SeenRequest
    step: Step
    usage: Usage | None

    def signature(self, text: str = "") -> str:
        return sign(self.request.model, text, self.request.blocks[-1].prefix)


@dataclass(frozen=True)
class Fragment:
    """An event that carries part of the reply's content: a place where a stream can break."""

    event: Json


Event = Json | Fragment | str


class Api(ABC):
    name: str
    path_ending: str
    key_header: str
    call_id: re.Pattern[str]
    too_long: str  # With {tokens} and {window}.
    bad_signature: str
    refuses_blank_text = False
    keep_alive = b": keep-alive\n\n"

    @abstractmethod
    def blocks(self, body: Json) -> Iterator[Block]: ...

    @abstractmethod
    def events(self, reply: Reply) -> Iterator[Event]: ...

    @abstractmethod
    def error(self, status: int, message: str, code: str) -> Json: ...

    def stream_error(self, status: int, message: str, code: str) -> Json:
        return self.error(status, message, code)

    def model(self, path: str, body: Json) -> str:
        if not body.get("stream"):
            raise Rejected("The scripted provider only streams: set stream to true.")
        return str(body["model"])

    def forbids_calls(self, body: Json) -> bool:
        return body.get("tool_choice") in ("none", {"type": "none"})

    def read(self, path: str, body: Json) -> SeenRequest:
        blocks = list(self.blocks(body))
        is_aside = not body.get("tools") or self.forbids_calls(body) or _asks_for_handoff(blocks)
        return SeenRequest(self.name, self.model(path, body), body, blocks, is_aside)

    def encode(self, event: Event) -> bytes:
        data = event.event if isinstance(event, Fragment) else event
        if isinstance(data, str):
            return f"data: {data}\n\n".encode()
        name = f"event: {data['type']}\n" if "type" in data else ""
        # Unescaped, as the vendors send it, except for what UTF-8 cannot hold.
        text = f"{name}data: {json.dumps(data, ensure_ascii=False)}\n\n"
        return text.encode(errors="backslashreplace")

    def check(self, request: SeenRequest, model: ScriptedModel) -> None:
        """Raise `Rejected` where the vendor would refuse the request."""
        if not request.messages:
            raise Rejected("At least one message is required.")
        self._check_pairing(request.blocks)
        for block in request.blocks:
            if self.refuses_blank_text and _is_blank(block):
                raise Rejected("text content blocks must contain non-whitespace text")
            signed = block.text if block.kind == "reasoning" else ""
            signature = block.signature
            if signature is not None and not is_genuine(signature, request.model, signed):
                raise Rejected(self.bad_signature)
        if request.images and not model.vision:
            raise Rejected(f"{request.model} does not support image input.")
        if request.images > model.max_images:
            raise Rejected(f"Too many images: {request.images} > {model.max_images} maximum")
        if request.tokens > model.window:
            message = self.too_long.format(tokens=request.tokens, window=model.window)
            raise Rejected(message, code="context_length_exceeded")

    def _check_pairing(self, blocks: list[Block]) -> None:
        used: set[str] = set()
        waiting: set[str] = set()
        answering = False
        for block in blocks:
            if block.kind == "result":
                if block.call_id not in waiting:
                    raise Rejected(f"The result for {block.call_id!r} follows no such tool call.")
                waiting.remove(block.call_id)
            elif waiting and (answering or block.role != "assistant"):
                break
            elif block.kind == "call":
                if not block.name or not self.call_id.fullmatch(block.call_id):
                    raise Rejected(f"The tool call {block.call_id!r} has a malformed id or name.")
                if block.call_id in used:
                    raise Rejected(f"Tool call ids must be unique: {block.call_id}")
                used.add(block.call_id)
                waiting.add(block.call_id)
            answering = block.kind == "result"
        if waiting:
            raise Rejected(f"Tool calls have no result directly after them: {sorted(waiting)}")


def _asks_for_handoff(blocks: list[Block]) -> bool:
    """Such a request still offers the tools, so that it is served from the prompt cache."""
    last = blocks[-1]
    asks = (last.role, last.kind) == ("user", "text") and HANDOFF_WORDS in last.text
    return asks and any(block.role == "assistant" for block in blocks)


def _is_blank(block: Block) -> bool:
    return block.kind == "text" and block.signature is None and not block.text.strip()


def parts(content: Any) -> list[Json]:
    """Message content as a list, where the API also allows a bare string."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def pieces(content: object) -> list[str]:
    """Split content for streaming, into at least two pieces where it can be."""
    text = str(content)
    size = min(CHARACTERS_PER_EVENT, len(text) // 2 or 1)
    return [text[start : start + size] for start in range(0, len(text), size)]
