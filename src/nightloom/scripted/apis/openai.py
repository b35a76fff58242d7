"""OpenAI Chat Completions and Responses."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nightloom.scripted.apis.base import Api, Event, Fragment, Reply, parts, pieces
from nightloom.scripted.billing import Usage
from nightloom.scripted.script import ScriptedModel
from nightloom.scripted.seen import Block, Json, Rejected, Role, SeenRequest, image_block

ERROR_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}
FINISH_REASONS = {"end": "stop", "calls": "tool_calls", "refusal": "content_filter"}


class _OpenAI(Api):
    key_header = "authorization"
    bad_signature = "The encrypted content for this item could not be verified."

    def error(self, status: int, message: str, code: str) -> Json:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        code = code or ERROR_CODES.get(status, kind)
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}


class Chat(_OpenAI):
    name = "openai"
    path_ending = "/chat/completions"
    call_id = re.compile(r".{1,40}")
    too_long = (
        "This model's maximum context length is {window} tokens. "
        "However, your messages resulted in {tokens} tokens."
    )

    def blocks(self, body: Json) -> Iterator[Block]:
        for tool in body.get("tools", ()):
            yield Block("system", "tool", json.dumps(tool), tool["function"]["name"])
        for message in body["messages"]:
            if message["role"] == "tool":
                text = "".join(part["text"] for part in parts(message["content"]))
                yield Block("user", "result", text, call_id=message["tool_call_id"])
                continue
            if message.get("content") is None and not message.get("tool_calls"):
                raise Rejected("Invalid value for 'content': expected a string, got null.")
            if message.get("reasoning_content"):
                yield Block("assistant", "reasoning", message["reasoning_content"])
            yield from _content_blocks(message["role"], message.get("content"))
            for call in message.get("tool_calls", ()):
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                json.loads(arguments)  # Compatible servers parse them for their chat template.
                yield Block("assistant", "call", arguments, name, call["id"])

    def check(self, request: SeenRequest, model: ScriptedModel) -> None:
        super().check(request, model)
        if not model.thinks and request.body.get("reasoning_effort", "none") != "none":
            raise Rejected(f'"{request.model}" does not support thinking')
        if model.wants_reasoning_back and any(
            message["role"] == "assistant" and "reasoning_content" not in message
            for message in request.body["messages"]
        ):
            raise Rejected("The reasoning_content in thinking mode must be passed back to the API.")

    def events(self, reply: Reply) -> Iterator[Event]:
        step, request = reply.step, reply.request
        head = {"id": "chatcmpl-scripted", "object": "chat.completion.chunk", "created": 0}
        head["model"] = request.model

        def chunk(finish: str | None = None, **delta: Any) -> Json:
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        yield chunk(role="assistant", content="")
        yield from (Fragment(chunk(reasoning_content=piece)) for piece in pieces(step.reasoning))
        yield from (Fragment(chunk(content=piece)) for piece in pieces(step.text))
        for call in step.calls:
            index: Json = {} if call.index is None else {"index": call.index}
            opening = {"id": call.id, "type": "function"}
            function = {"name": call.name, "arguments": ""}
            yield chunk(tool_calls=[index | opening | {"function": function}])
            for piece in pieces(call.arguments):
                yield Fragment(chunk(tool_calls=[index | {"function": {"arguments": piece}}]))
        yield chunk(FINISH_REASONS.get(str(step.stop), "length"))
        if reply.usage and request.body.get("stream_options", {}).get("include_usage"):
            yield head | {"choices": [], "usage": _usage(reply.usage, "prompt", "completion")}
        yield "[DONE]"


class Responses(_OpenAI):
    name = "openai-responses"
    path_ending = "/responses"
    call_id = re.compile(r".{1,64}")
    too_long = "Your input exceeds the context window of this model."

    def blocks(self, body: Json) -> Iterator[Block]:
        for tool in body.get("tools", ()):
            yield Block("system", "tool", json.dumps(tool), tool["name"])
        yield from _content_blocks("system", body.get("instructions"))
        images: list[Block] = []  # Held back, so that they do not come between results.
        for item in body["input"]:
            if item.get("type") == "function_call_output":
                output = list(_content_blocks("user", item["output"]))
                text = "".join(block.text for block in output if block.kind == "text")
                yield Block("user", "result", text, call_id=item["call_id"])
                images += [block for block in output if block.kind == "image"]
            else:
                yield from (*images, *_item_blocks(item))
                images = []
        yield from images

    def check(self, request: SeenRequest, model: ScriptedModel) -> None:
        super().check(request, model)
        if any(message[-1].kind == "reasoning" for message in request.messages):
            raise Rejected("A 'reasoning' item was provided without its required following item.")

    def events(self, reply: Reply) -> Iterator[Event]:
        response: Json = {"id": "resp_scripted", "object": "response", "model": reply.request.model}
        yield {"type": "response.created", "response": response | {"status": "in_progress"}}
        output = []
        for index, (item, unfinished, kind, content) in enumerate(_output(reply)):
            item["id"] += f"_{reply.request.conversation}_{reply.request.step}_{index}"
            at = {"output_index": index}
            yield {"type": "response.output_item.added", **at, "item": item | unfinished}
            delta = {"type": f"response.{kind}.delta", **at, "item_id": item["id"]}
            yield from (Fragment(delta | {"delta": piece}) for piece in pieces(content))
            yield {"type": "response.output_item.done", **at, "item": item}
            output.append(item)
        response |= {"status": "completed", "output": output}
        if reply.step.stop not in ("end", "calls"):
            reason = "content_filter" if reply.step.stop == "refusal" else "max_output_tokens"
            response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        response["usage"] = reply.usage and _usage(reply.usage, "input", "output")
        yield {"type": f"response.{response['status']}", "response": response}

    def stream_error(self, status: int, message: str, code: str) -> Json:
        response = {"status": "failed", **self.error(status, message, code)}
        return {"type": "response.failed", "response": response}


def _content_blocks(sender: str, content: Any) -> Iterator[Block]:
    roles: dict[str, Role] = {"user": "user", "assistant": "assistant"}
    for part in parts(content):
        if image := part.get("image_url"):
            url = image["url"] if part["type"] == "image_url" else image
            yield image_block(url.partition(",")[2], patch=32, tokens_per_patch=1.2)
        else:
            yield Block(roles.get(sender, "system"), "text", part["text"])


def _item_blocks(item: Json) -> Iterator[Block]:
    match item.get("type"):
        case "function_call":
            yield Block("assistant", "call", item["arguments"], item["name"], item["call_id"])
        case "reasoning":
            text = "".join(part["text"] for part in item["summary"])
            yield Block("assistant", "reasoning", text, signature=item["encrypted_content"])
        case _:
            yield from _content_blocks(item["role"], item["content"])


def _output(reply: Reply) -> Iterator[tuple[Json, Json, str, object]]:
    """Each item, what it lacks when it is announced, and the kind and content of its deltas."""
    step = reply.step
    if step.reasoning:
        summary = [{"type": "summary_text", "text": step.reasoning}]
        item: Json = {"id": "rs", "type": "reasoning", "summary": summary}
        if "reasoning.encrypted_content" in reply.request.body.get("include", ()):
            item["encrypted_content"] = reply.signature(step.reasoning)
        unfinished: Json = {"summary": [], "encrypted_content": None}
        yield item, unfinished, "reasoning_summary_text", step.reasoning
    if step.text:
        content = [{"type": "output_text", "text": step.text, "annotations": []}]
        item = {"id": "msg", "type": "message", "role": "assistant", "content": content}
        yield item, {"content": []}, "output_text", step.text
    for call in step.calls:
        item = {"id": "fc", "type": "function_call", "call_id": call.id, "name": call.name}
        item["arguments"] = call.arguments
        yield item, {"arguments": ""}, "function_call_arguments", call.arguments


def _usage(usage: Usage, read: str, written: str) -> Json:
    return {
        f"{read}_tokens": usage.input,
        f"{read}_tokens_details": {"cached_tokens": usage.cache_read},
        f"{written}_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
    }
