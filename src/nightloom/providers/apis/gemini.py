"""Google's Gemini API."""

from urllib.parse import quote

from nightloom.providers.apis import encoding
from nightloom.providers.apis.decoding import Decoder, Draft, as_json_text
from nightloom.providers.apis.encoding import Frame, HttpRequest, Piece
from nightloom.providers.errors import Failure, failure
from nightloom.providers.messages import (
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

_USER_TURN = Frame(b'{"role":"user","parts":[', b",", b"]}")
_FRAMES = {
    "user": _USER_TURN,
    "tool": _USER_TURN,
    "assistant": Frame(b'{"role":"model","parts":[', b",", b"]}"),
}
_FOREIGN_SIGNATURE = "skip_thought_signature_validator"
_STOPS: dict[str, StopReason] = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    "SAFETY": "refusal",
    "BLOCKLIST": "refusal",
    "PROHIBITED_CONTENT": "refusal",
    "SPII": "refusal",
    "ESCALATION": "refusal",
    "MODEL_ARMOR": "refusal",
    "PUP_LIMITED_DISABLED": "refusal",
}


def encode(model: Model, request: Request, key: str | None) -> HttpRequest:
    fields: Json = {"generationConfig": {"maxOutputTokens": request.max_tokens}}
    if thinking := _thinking(model, request):
        fields["generationConfig"]["thinkingConfig"] = thinking
    if request.preamble.system.strip():
        fields["systemInstruction"] = {"parts": [{"text": request.preamble.system}]}
    if tools := request.preamble.tools:
        declarations = [
            {"name": t.name, "description": t.description, "parametersJsonSchema": t.parameters}
            for t in tools
        ]
        fields["tools"] = [{"functionDeclarations": declarations}]
        if not request.may_call_tools:
            fields["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
    pieces = encoding.encode_messages(model, request, _encode_message)
    ordered = encoding.arrange(model, pieces, _encode_message)
    version = "" if model.base_url.endswith(("/v1", "/v1beta")) else "/v1beta"
    name = quote(model.id.removeprefix("models/"), safe="")
    return HttpRequest(
        f"{version}/models/{name}:streamGenerateContent?alt=sse",
        {"x-goog-api-key": key} if key else {},
        encoding.join_body(fields, "contents", ordered, _FRAMES),
    )


def _thinking(model: Model, request: Request) -> Json | None:
    effort = encoding.effort_word(model)
    if effort is None:
        return None
    if effort == "none":
        return {"thinkingBudget": 0}
    if model.quirks.thinking == "budget":
        return {"thinkingBudget": min(encoding.THINKING_BUDGETS[effort], request.max_tokens // 2)}
    return {"thinkingLevel": effort.upper()}


def _encode_message(model: Model, message: Message) -> Piece | None:
    if isinstance(message, ToolMessage):
        response = {"error" if message.is_error else "output": encoding.result_text(message)}
        name = encoding.tool_name(message.tool)
        item = {"functionResponse": {"id": message.call_id, "name": name, "response": response}}
        return encoding.result_piece(model, message, "tool", item, _encode_message)
    if isinstance(message, UserMessage):
        content = [_content_part(item) for item in encoding.user_content(message)]
        return Piece("user", encoding.dump_items(content))
    replayable = encoding.replayable_parts(model, message)
    parts = [_reply_part(p) for p in replayable if p.native or not isinstance(p, Reasoning)]
    if first_call := next((part for part in parts if "functionCall" in part), None):
        first_call.setdefault("thoughtSignature", _FOREIGN_SIGNATURE)
    return Piece("assistant", encoding.dump_items(parts)) if parts else None


def _content_part(item: str | Image) -> Json:
    if isinstance(item, str):
        return {"text": item}
    return {"inlineData": {"mimeType": item.media_type, "data": encoding.base64_of(item)}}


def _reply_part(part: Part) -> Json:
    native = part.native or {}
    if isinstance(part, Text):
        return {"text": part.text, **native}
    if isinstance(part, Reasoning):
        return {"text": part.text, "thought": True, **native}
    call = {"id": part.id, "name": encoding.tool_name(part.name), "args": part.arguments}
    return {"functionCall": call, **native}


class GeminiDecoder(Decoder):
    def read(self, event: Json) -> bool:
        if (counts := event.get("usageMetadata") or {}).get("promptTokenCount"):
            self.usage = Usage(
                input=counts["promptTokenCount"],
                cache_read=counts.get("cachedContentTokenCount", 0),
                output=counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0),
            )
        if (event.get("promptFeedback") or {}).get("blockReason"):
            self.stop = "refusal"
        candidate = (event.get("candidates") or [{}])[0]
        parts = (candidate.get("content") or {}).get("parts") or ()
        for part in parts:
            self._add(part)
        if reason := candidate.get("finishReason"):
            if reason not in _STOPS:
                raise failure(self.model, Failure.TRANSIENT, f"it finished with {reason}")
            self.stop = _STOPS[reason]
        return bool(self.stop) or any(any(part.values()) for part in parts)

    def _add(self, part: Json) -> None:
        signature = part.get("thoughtSignature")
        native = {"thoughtSignature": signature} if signature else {}
        if call := part.get("functionCall"):
            arguments = [as_json_text(call.get("args"))]
            name = call.get("name") or ""
            self.drafts.append(Draft("call", arguments, native, call.get("id") or "", name))
        elif part.get("text") or signature:
            draft = Draft("reasoning" if part.get("thought") else "text", [part.get("text", "")])
            last = self.drafts[-1] if self.drafts else None
            # A signature belongs to the very part that carried it.
            if last and last.kind == draft.kind and not last.native and not native:
                last.fragments += draft.fragments
            else:
                draft.native = native
                self.drafts.append(draft)
