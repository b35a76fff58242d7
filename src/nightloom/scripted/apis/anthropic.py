"""Anthropic Messages."""

import itertools
import json
import re
from collections.abc import Iterator

from nightloom.scripted.apis.base import Api, Event, Fragment, Reply, parts, pieces
from nightloom.scripted.script import ScriptedModel
from nightloom.scripted.seen import Block, Json, Rejected, Role, SeenRequest, image_block
from nightloom.scripted.signatures import sign

STOP_REASONS = {
    "end": "end_turn",
    "calls": "tool_use",
    "length": "max_tokens",
    "refusal": "refusal",
    "overflow": "model_context_window_exceeded",
}
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Anthropic(Api):
    name = "anthropic"
    path_ending = "/v1/messages"
    key_header = "x-api-key"
    call_id = re.compile(r"[A-Za-z0-9_-]+")
    too_long = "prompt is too long: {tokens} tokens > {window} maximum"
    bad_signature = "Invalid `signature` in `thinking` block"
    refuses_blank_text = True
    keep_alive = b'event: ping\ndata: {"type": "ping"}\n\n'

    def blocks(self, body: Json) -> Iterator[Block]:
        for tool in body.get("tools", ()):
            schema = json.dumps({key: tool[key] for key in tool if key != "cache_control"})
            yield Block("system", "tool", schema, tool["name"], cache_mark="cache_control" in tool)
        yield from _message_blocks("system", parts(body.get("system")))
        for message in body["messages"]:
            if not message["content"]:
                raise Rejected("all messages must have non-empty content")
            yield from _message_blocks(message["role"], parts(message["content"]))

    def read(self, path: str, body: Json) -> SeenRequest:
        if "max_tokens" not in body:
            raise Rejected("max_tokens: Field required")
        request = super().read(path, body)
        if "cache_control" in body:
            request.blocks[-1].cache_mark = True
        return request

    def check(self, request: SeenRequest, model: ScriptedModel) -> None:
        super().check(request, model)
        thinking, limit = request.body.get("thinking", {}), request.body["max_tokens"]
        if thinking.get("type") == "enabled" and not 1024 <= thinking["budget_tokens"] < limit:
            raise Rejected("thinking.budget_tokens must be at least 1024 and below max_tokens")
        if request.blocks[-1].role == "assistant":
            raise Rejected("The conversation must end with a user message.")
        marked = [block.kind for block in request.blocks if block.cache_mark]
        if len(marked) > 4:
            raise Rejected("A maximum of 4 blocks with cache_control may be provided.")
        if "reasoning" in marked:
            raise Rejected("thinking.cache_control: Extra inputs are not permitted")
        longest_side = 2000 if request.images > 20 else 8000
        if request.images and max(max(block.pixels) for block in request.blocks) > longest_side:
            raise Rejected(f"image dimensions exceed max allowed size: {longest_side} pixels")
        if thinking.get("block_binding", {}).get("prefix_mismatch_behavior") != "drop_block":
            self._check_binding(request)

    def _check_binding(self, request: SeenRequest) -> None:
        for before, block in itertools.pairwise(request.blocks):
            if block.signature and block.signature != sign(
                request.model, block.text, before.prefix
            ):
                raise Rejected(f"{self.bad_signature}: it is bound to a different conversation.")

    def events(self, reply: Reply) -> Iterator[Event]:
        usage, counted = reply.usage, {}
        if usage:
            counted["usage"] = {
                "input_tokens": usage.uncached,
                "cache_read_input_tokens": usage.cache_read,
                "cache_creation_input_tokens": usage.cache_write,
                "output_tokens": 1,
            }
        message = {"id": "msg_scripted", "type": "message", "role": "assistant", "content": []}
        message["model"] = reply.request.model
        yield {"type": "message_start", "message": message | counted}
        for index, (start, deltas) in enumerate(_content(reply)):
            yield {"type": "content_block_start", "index": index, "content_block": start}
            for delta in deltas:
                yield Fragment({"type": "content_block_delta", "index": index, "delta": delta})
            yield {"type": "content_block_stop", "index": index}
        stop = {"stop_reason": STOP_REASONS[str(reply.step.stop)], "stop_sequence": None}
        counted = {"usage": {"output_tokens": usage.output}} if usage else {}
        yield {"type": "message_delta", "delta": stop, **counted}
        yield {"type": "message_stop"}

    def error(self, status: int, message: str, code: str) -> Json:
        kind = ERROR_TYPES.get(status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}


def _message_blocks(role: Role, content: list[Json]) -> Iterator[Block]:
    """Images inside results come after the last result, which is where other APIs put them."""
    images: list[Block] = []
    for part in content:
        if part["type"] != "tool_result":
            yield from images
            images = []
        block = _block(role, part)
        yield block
        inner = parts(part.get("content"))
        own_images = [_block(role, each) for each in inner if each["type"] == "image"]
        if own_images and block.is_error:
            raise Rejected("tool_result: all content must be type `text` if `is_error` is true")
        images += own_images
        if any("cache_control" in each for each in (part, *inner)):
            (own_images or [block])[-1].cache_mark = True
    yield from images


def _block(role: Role, part: Json) -> Block:
    match part["type"]:
        case "text":
            return Block(role, "text", part["text"])
        case "image":
            return image_block(part["source"]["data"], patch=28)
        case "thinking":
            return Block(role, "reasoning", part["thinking"], signature=part["signature"])
        case "redacted_thinking":
            return Block(role, "reasoning", "", signature=part["data"])
        case "tool_use" if isinstance(part["input"], dict):
            return Block(role, "call", json.dumps(part["input"]), part["name"], part["id"])
        case "tool_result":
            text = "".join(each.get("text", "") for each in parts(part.get("content")))
            failed = part.get("is_error", False)
            return Block(role, "result", text, call_id=part["tool_use_id"], is_error=failed)
    raise Rejected(f"messages: this {part['type']} block is not valid")


def _content(reply: Reply) -> Iterator[tuple[Json, list[Json]]]:
    def deltas(kind: str, key: str, content: object) -> list[Json]:
        return [{"type": kind, key: piece} for piece in pieces(content)]

    step = reply.step
    if step.reasoning:
        signature = {"type": "signature_delta", "signature": reply.signature(step.reasoning)}
        thoughts = deltas("thinking_delta", "thinking", step.reasoning)
        yield {"type": "thinking", "thinking": "", "signature": ""}, [*thoughts, signature]
    if step.text:
        yield {"type": "text", "text": ""}, deltas("text_delta", "text", step.text)
    for call in step.calls:
        start: Json = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        yield start, deltas("input_json_delta", "partial_json", call.arguments)
