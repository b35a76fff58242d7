"""OpenAI Responses, used without state on the server."""

from nightloom.providers.apis import encoding
from nightloom.providers.apis.decoding import Decoder, Draft, as_json_text, openai_usage
from nightloom.providers.apis.encoding import Frame, HttpRequest, Piece
from nightloom.providers.errors import vendor_failure
from nightloom.providers.messages import (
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

_FRAMES = {
    "user": Frame(b'{"role":"user","content":[', b",", b"]}"),
    "developer": Frame(),
    "assistant": Frame(),
    "tool": Frame(),
}
_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def encode(model: Model, request: Request, key: str | None) -> HttpRequest:
    fields: Json = {"model": model.id, "stream": True, "store": False}
    fields["max_output_tokens"] = max(request.max_tokens, 16)
    if request.cache_key:
        fields["prompt_cache_key"] = request.cache_key[-64:]
    if model.quirks.thinking != "none":
        fields["include"] = ["reasoning.encrypted_content"]
    if effort := encoding.effort_word(model):
        fields["reasoning"] = {"effort": effort}
    if tools := request.preamble.tools:
        # Strict mode, the default here, would make every optional argument required.
        fields["tools"] = [{"type": "function", **vars(tool), "strict": False} for tool in tools]
        if not request.may_call_tools:
            fields["tool_choice"] = "none"
    pieces = encoding.encode_messages(model, request, _encode_message)
    if model.quirks.cache_breakpoints:
        encoding.add_marks(pieces, request.cache_edges, _BREAKPOINT)
    ordered = encoding.arrange(model, pieces, _encode_message)
    if (system := request.preamble.system).strip():
        if model.quirks.appends_instructions:
            message = {"role": "developer", "content": [_content_part(system)]}
            ordered.insert(0, Piece("developer", encoding.dump(message)))
        else:
            fields["instructions"] = system
    body = encoding.join_body(fields, "input", ordered, _FRAMES)
    return HttpRequest("/responses", encoding.bearer(key), body)


def _encode_message(model: Model, message: Message) -> Piece | None:
    if isinstance(message, ToolMessage):
        text = encoding.result_text(message)
        output = [_content_part(text)] if model.quirks.cache_breakpoints else text
        item = {"type": "function_call_output", "call_id": message.call_id, "output": output}
        return encoding.result_piece(model, message, "tool", item, _encode_message, -len("}]}"))
    if isinstance(message, UserMessage):
        content = [_content_part(item) for item in encoding.user_content(message)]
        return Piece("user", encoding.dump_items(content), mark_at=-1)
    parts = encoding.replayable_parts(model, message)
    reasoning = [part for part in message.parts if isinstance(part, Reasoning)]
    # An item's id ties it to the reasoning before it: both are sent, or neither.
    is_whole = all(_has_content(part) and part in parts for part in reasoning)
    items = [_reply_item(p, is_whole) for p in parts if is_whole or not isinstance(p, Reasoning)]
    return Piece("assistant", encoding.dump_items(items)) if items else None


def _has_content(reasoning: Reasoning) -> bool:
    """An id alone means nothing to a server that stored nothing."""
    return not {"encrypted_content", "content"}.isdisjoint(reasoning.native or ())


def _content_part(item: str | Image) -> Json:
    if isinstance(item, str):
        return {"type": "input_text", "text": item}
    return {"type": "input_image", "image_url": encoding.data_url(item), "detail": "high"}


def _reply_item(part: Part, keeps_id: bool) -> Json:
    native = {key: value for key, value in (part.native or {}).items() if keeps_id or key != "id"}
    if isinstance(part, Reasoning):
        return {"type": "reasoning", "summary": [], **native}
    if isinstance(part, Text):
        item: Json = {"type": "message", "role": "assistant", "content": part.text, **native}
        output = [{"type": "output_text", "text": part.text, "annotations": []}]
        return item | {"content": output, "status": "completed"} if "id" in item else item
    return {
        "type": "function_call",
        "call_id": part.id,
        "name": encoding.tool_name(part.name),
        "arguments": encoding.dump(part.arguments).decode(),
        **native,
    }


class ResponsesDecoder(Decoder):
    """Items are taken whole when they are done; deltas only show that the stream is alive."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._done: list[tuple[int, Json]] = []

    def read(self, event: Json) -> bool:
        kind = event.get("type") or ""
        if kind == "response.output_item.done":
            self._done.append((event.get("output_index") or 0, event["item"]))
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._end(kind.removeprefix("response."), event["response"])
        elif kind.endswith(".delta"):
            return bool(event.get("delta"))
        return kind.startswith("response.") and kind != "response.in_progress"

    def _end(self, status: str, response: Json) -> None:
        if counts := response.get("usage"):
            self.usage = openai_usage(counts, "input_tokens", "output_tokens")
        if status == "failed":
            raise vendor_failure(self.model, 200, response.get("error") or "the response failed")
        items = [item for _, item in sorted(self._done, key=lambda pair: pair[0])]
        if len(response.get("output") or ()) > len(items):
            items = response["output"]
        self.drafts = [draft for item in items if (draft := _draft_of(item))]
        reason = (response.get("incomplete_details") or {}).get("reason")
        content = [part for item in items for part in item.get("content") or ()]
        if reason == "content_filter" or any(part.get("refusal") for part in content):
            self.stop = "refusal"
        else:
            self.stop = "length" if reason or status == "incomplete" else "stop"


def _draft_of(item: Json) -> Draft | None:
    def kept(*names: str) -> Json:
        return {name: item[name] for name in names if item.get(name)}

    content = item.get("content") or item.get("summary") or ()
    texts = [part.get("text") or part.get("refusal") or "" for part in content]
    match item.get("type"):
        case "message":
            return Draft("text", texts, kept("id", "phase"))
        case "reasoning":
            return Draft("reasoning", texts, kept("id", "summary", "content", "encrypted_content"))
        case "function_call":
            arguments = [as_json_text(item.get("arguments"))]
            name = item.get("name") or ""
            return Draft("call", arguments, kept("id"), item.get("call_id") or "", name)
    return None
