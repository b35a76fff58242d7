"""Gemini's streamGenerateContent."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from nightloom.scripted.apis.base import Api, Event, Fragment, Reply, pieces
from nightloom.scripted.script import ScriptedModel
from nightloom.scripted.seen import Block, Json, Rejected, Role, SeenRequest, image_block

FOREIGN_CALL = "skip_thought_signature_validator"
TOKENS_PER_IMAGE = 1120
FINISH_REASONS = {"end": "STOP", "calls": "STOP", "refusal": "SAFETY"}
ERROR_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
}


class Gemini(Api):
    name = "gemini"
    path_ending = ":streamGenerateContent"
    key_header = "x-goog-api-key"
    call_id = re.compile(r".+")
    too_long = (
        "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
    )
    bad_signature = "Corrupted thought signature."
    refuses_blank_text = True

    def model(self, path: str, body: Json) -> str:
        return path.removesuffix(self.path_ending).partition("/models/")[2]

    def forbids_calls(self, body: Json) -> bool:
        mode: str = body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode", "")
        return mode == "NONE"

    def blocks(self, body: Json) -> Iterator[Block]:
        for tool in body.get("tools", ()):
            for function in tool["functionDeclarations"]:
                yield Block("system", "tool", json.dumps(function), function["name"])
        for part in body.get("systemInstruction", {}).get("parts", ()):
            yield Block("system", "text", part["text"])
        unnamed: Counter[str] = Counter()  # Without ids, the nth result answers the nth call.
        for content in body["contents"]:
            role: Role = "assistant" if content["role"] == "model" else "user"
            if not content["parts"]:
                raise Rejected("contents.parts must not be empty.")
            for block in (_block(role, part) for part in content["parts"]):
                if block.kind in ("call", "result") and not block.call_id:
                    unnamed[block.kind] += 1
                    block.call_id = str(unnamed[block.kind])
                yield block
            for part in content["parts"]:
                inner = part.get("functionResponse", {}).get("parts", ())
                yield from (_block(role, image) for image in inner)

    def check(self, request: SeenRequest, model: ScriptedModel) -> None:
        super().check(request, model)
        for content in request.body["contents"]:
            first_call = next((part for part in content["parts"] if "functionCall" in part), None)
            if first_call and not first_call.get("thoughtSignature"):
                raise Rejected("Function call is missing a thought_signature.")
        calls, results = (
            [(block.call_id, block.name) for block in request.blocks if block.kind == kind]
            for kind in ("call", "result")
        )
        if calls != results:
            raise Rejected("Function responses must match the id, name and order of the calls.")
        if request.blocks[-1].role == "assistant":
            raise Rejected("Requests ending with a model turn are not supported.")

    def events(self, reply: Reply) -> Iterator[Event]:
        def chunk(part: Json, **candidate: str) -> Json:
            content = {"role": "model", "parts": [part]}
            candidates = [{"content": content, "index": 0, **candidate}]
            return {"candidates": candidates, "modelVersion": reply.request.model}

        step, usage = reply.step, reply.usage
        finish = FINISH_REASONS.get(str(step.stop), "MAX_TOKENS")
        for piece in pieces(step.reasoning):
            yield Fragment(chunk({"text": piece, "thought": True}))
        yield from (Fragment(chunk({"text": piece})) for piece in pieces(step.text))
        signature = {"thoughtSignature": reply.signature()}
        for at, call in enumerate(step.calls):
            if (arguments := _object(str(call.arguments))) is None:
                finish = "MALFORMED_FUNCTION_CALL" if finish == "STOP" else finish
                break
            function = {"name": call.name, "args": arguments} | ({"id": call.id} if call.id else {})
            yield Fragment(chunk({"functionCall": function, **({} if at else signature)}))
        signs_text = step.reasoning and not step.calls
        last = chunk({"text": "", **(signature if signs_text else {})}, finishReason=finish)
        if usage:
            last["usageMetadata"] = {
                "promptTokenCount": usage.input,
                "cachedContentTokenCount": usage.cache_read,
                "candidatesTokenCount": usage.output,
                "totalTokenCount": usage.input + usage.output,
            }
        yield last

    def encode(self, event: Event) -> bytes:
        return super().encode(event).replace(b"\n", b"\r\n")

    def error(self, status: int, message: str, code: str) -> Json:
        name = ERROR_STATUSES.get(status, "UNAVAILABLE")
        return {"error": {"code": status, "message": message, "status": name}}


def _block(role: Role, part: Json) -> Block:
    match part:
        case {"inlineData": {"data": str(data)}}:
            block = image_block(data, patch=1)
            block.tokens = TOKENS_PER_IMAGE
        case {"functionCall": call} if isinstance(arguments := call.get("args", {}), dict):
            block = Block(role, "call", json.dumps(arguments), call["name"], call.get("id", ""))
        case {"functionResponse": {"name": str(name), "response": dict(response)} as result}:
            text = "".join(map(str, response.values()))
            block = Block(role, "result", text, name, result.get("id", ""))
            block.is_error = "error" in response
        case {"text": str(text)}:
            block = Block(role, "reasoning" if part.get("thought") else "text", text)
        case _:
            raise Rejected(f"Invalid part with fields {sorted(part)}.")
    if part.get("thoughtSignature") != FOREIGN_CALL:
        block.signature = part.get("thoughtSignature")
    return block


def _object(arguments: str) -> Json | None:
    try:
        value = json.loads(arguments)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
