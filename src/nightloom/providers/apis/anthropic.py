"""Anthropic Messages."""

from nightloom.providers.apis import encoding
from nightloom.providers.apis.decoding import Decoder, Draft, as_json_text
from nightloom.providers.apis.encoding import Frame, HttpRequest, Piece
from nightloom.providers.errors import Failure, failure
from nightloom.providers.messages import (
    AssistantMessage,
    Image,
    Message,
    Part,
    Reasoning,
    Request,
    StopReason,
    Text,
    ToolMessage,
    Usage,
    UserMessage,
)
from nightloom.providers.model import Model
from nightloom.records import Json

_FRAMES = {
    "user": Frame(b'{"role":"user","content":[', b",", b"]}"),
    "assistant": Frame(b'{"role":"assistant","content":[', b",", b"]}"),
}
_SMALLEST_BUDGET = 1024
_STOPS: dict[str, StopReason] = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "refusal": "refusal",
}
_FAILED_STOPS = ("pause_turn", "server_timeout", "schema_enforcement_failed")


def encode(model: Model, request: Request, key: str | None) -> HttpRequest:
    fields: Json = {"model": model.id, "max_tokens": request.max_tokens, "stream": True}
    if request.preamble.system.strip():
        fields["system"] = [_content_block(request.preamble.system) | encoding.CACHE_MARK]
    if tools := request.preamble.tools:
        fields["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in tools
        ]
        if not request.may_call_tools:
            fields["tool_choice"] = {"type": "none"}
    fields |= _thinking(model, request)
    headers = {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
    if model.quirks.binds_thinking:
        # Folding and compaction edit history, which unbinds the thinking after the edit.
        fields["thinking"]["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
        headers["anthropic-beta"] = "thinking-binding-controls-2026-08-01"
    pieces = encoding.encode_messages(model, request, _encode_message)
    encoding.add_cache_marks(pieces, request)
    ordered = encoding.arrange(model, pieces, _encode_message)
    path = "/messages" if model.base_url.endswith("/v1") else "/v1/messages"
    return HttpRequest(path, headers, encoding.join_body(fields, "messages", ordered, _FRAMES))


def _thinking(model: Model, request: Request) -> Json:
    effort, quirks = encoding.effort_word(model), model.quirks
    # A long silence would be taken for a dead stream, and the reply paid for again.
    adaptive = {"type": "adaptive"} | ({"display": "summarized"} if quirks.hides_thinking else {})
    if effort is None or effort == "none":
        return {"thinking": adaptive} if quirks.always_thinks else {}
    if quirks.thinking == "effort":
        return {"thinking": adaptive, "output_config": {"effort": effort}}
    budget = min(encoding.THINKING_BUDGETS[effort], request.max_tokens // 2)
    if budget < _SMALLEST_BUDGET or not _turn_began_with_thinking(model, request.messages):
        return {}
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _turn_began_with_thinking(model: Model, messages: tuple[Message, ...]) -> bool:
    """A budget may not be switched on in the middle of a run of tool calls."""
    opening = None
    for message in reversed(messages):
        if isinstance(message, AssistantMessage):
            if not any(part.type == "call" for part in message.parts):
                break
            opening = message
    return opening is None or any(
        isinstance(part, Reasoning) and part.native
        for part in encoding.replayable_parts(model, opening)
    )


def _encode_message(model: Model, message: Message) -> Piece | None:
    if isinstance(message, ToolMessage):
        return _encode_result(model, message)
    if isinstance(message, UserMessage):
        blocks = [_content_block(item) for item in encoding.user_content(message)]
        return Piece("user", encoding.dump_items(blocks), mark_at=-1)
    parts = sorted(encoding.replayable_parts(model, message), key=lambda part: part.type == "call")
    blocks = [block for part in parts if (block := _reply_block(part))]
    return Piece("assistant", encoding.dump_items(blocks), mark_at=-1) if blocks else None


def _encode_result(model: Model, message: ToolMessage) -> Piece:
    text = encoding.result_text(message)
    block: Json = {"type": "tool_result", "tool_use_id": message.call_id, "content": text}
    if message.is_error:
        block["is_error"] = True
        return encoding.result_piece(model, message, "user", block, _encode_message, mark_at=-1)
    if message.images:
        block["content"] = [_content_block(text), *map(_content_block, message.images)]
    return Piece("user", encoding.dump(block), mark_at=-1, is_result=True)


def _content_block(item: str | Image) -> Json:
    if isinstance(item, str):
        return {"type": "text", "text": item}
    source = {"type": "base64", "media_type": item.media_type, "data": encoding.base64_of(item)}
    return {"type": "image", "source": source}


def _reply_block(part: Part) -> Json | None:
    if isinstance(part, Text):
        return _content_block(part.text)
    if isinstance(part, Reasoning):
        if part.native and "data" in part.native:
            return {"type": "redacted_thinking", **part.native}
        return part.native and {"type": "thinking", "thinking": part.text, **part.native}
    name = encoding.tool_name(part.name)
    return {"type": "tool_use", "id": part.id, "name": name, "input": part.arguments}


class AnthropicDecoder(Decoder):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._blocks: dict[int, Draft] = {}
        self._counts: Json = {}

    def read(self, event: Json) -> bool:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start":
                if draft := _begin(event["content_block"]):
                    self._blocks[event["index"]] = draft
                    self.drafts.append(draft)
            case "content_block_delta":
                return self._add(self._blocks.get(event["index"]), event["delta"])
            case "message_delta":
                self._count(event.get("usage"))
                self._end(event["delta"].get("stop_reason"))
            case _:
                return False
        return True

    @staticmethod
    def _add(draft: Draft | None, delta: Json) -> bool:
        text = delta.get("text") or delta.get("thinking") or delta.get("partial_json")
        if draft and text:
            draft.fragments.append(text)
        if draft and (signature := delta.get("signature")):
            draft.native["signature"] = draft.native.get("signature", "") + signature
        return bool(text or delta.get("signature"))

    def _count(self, counts: Json | None) -> None:
        if not counts:
            return
        self._counts |= {name: value for name, value in counts.items() if value}
        read = self._counts.get("cache_read_input_tokens", 0)
        written = self._counts.get("cache_creation_input_tokens", 0)
        self.usage = Usage(
            input=self._counts.get("input_tokens", 0) + read + written,
            cache_read=read,
            cache_write=written,
            output=self._counts.get("output_tokens", 0),
        )

    def _end(self, reason: str | None) -> None:
        if reason == "model_context_window_exceeded":
            window = self.usage.input + self.usage.output if self.usage else None
            raise failure(self.model, Failure.OVERFLOW, reason, window=window)
        if reason in _FAILED_STOPS:
            raise failure(self.model, Failure.TRANSIENT, f"it finished with {reason}")
        if reason:
            self.stop = _STOPS.get(reason, "stop")


def _begin(block: Json) -> Draft | None:
    match block["type"]:
        case "text":
            return Draft("text", [block.get("text") or ""])
        case "thinking":
            native = {"signature": block["signature"]} if block.get("signature") else {}
            return Draft("reasoning", [block.get("thinking") or ""], native)
        case "redacted_thinking":
            return Draft("reasoning", native={"data": block["data"]})
        case "tool_use":
            whole = [as_json_text(block.get("input") or None)]
            return Draft("call", whole, id=block.get("id") or "", name=block.get("name") or "")
    return None
