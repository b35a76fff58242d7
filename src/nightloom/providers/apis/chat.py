"""OpenAI Chat Completions, and the many servers that imitate it."""

import hashlib
import re
from itertools import pairwise

from nightloom.providers.apis import encoding
from nightloom.providers.apis.decoding import Decoder, Draft, as_json_text, openai_usage
from nightloom.providers.apis.encoding import Frame, HttpRequest, Piece
from nightloom.providers.errors import Failure, failure, vendor_failure
from nightloom.providers.messages import (
    AssistantMessage,
    Completion,
    Image,
    Message,
    Reasoning,
    Request,
    StopReason,
    ToolCall,
    ToolMessage,
    calls_of,
    text_of,
)
from nightloom.providers.model import Model
from nightloom.records import Json

_WHOLE_MESSAGES = dict.fromkeys(("system", "assistant", "tool"), Frame())
_USER_AS_LIST = Frame(b'{"role":"user","content":[', b",", b"]}")
_USER_AS_STRING = Frame(b'{"role":"user","content":"', rb"\n\n", b'"}')
_ACKNOWLEDGEMENT = Piece("assistant", b'{"role":"assistant","content":"I have the results."}')
_INLINE_REASONING = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)
_STOPS: dict[str, StopReason] = {
    "tool_calls": "tool_calls",
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}
_FAILED_FINISHES = {
    "error": Failure.TRANSIENT,
    "abort": Failure.TRANSIENT,
    "repetition": Failure.TRANSIENT,
    "network_error": Failure.TRANSIENT,
    "insufficient_system_resource": Failure.TRANSIENT,
    "model_context_window_exceeded": Failure.OVERFLOW,
}


def encode(model: Model, request: Request, key: str | None) -> HttpRequest:
    pieces = encoding.encode_messages(model, request, _encode_message)
    if model.quirks.cache_marks:
        encoding.add_cache_marks(pieces, request)
    ordered = encoding.arrange(model, pieces, _encode_message)
    if model.quirks.mistral_rules:
        ordered = _acknowledge_results(ordered)
    if (system := request.preamble.system).strip():
        marked = [_content_part(system) | encoding.CACHE_MARK]
        message = {"role": "system", "content": marked if model.quirks.cache_marks else system}
        ordered.insert(0, Piece("system", encoding.dump(message)))
    frames = _WHOLE_MESSAGES | {"user": _USER_AS_LIST if _takes_lists(model) else _USER_AS_STRING}
    body = encoding.join_body(_fields(model, request), "messages", ordered, frames)
    return HttpRequest("/chat/completions", encoding.bearer(key), body)


def _fields(model: Model, request: Request) -> Json:
    quirks = model.quirks
    fields: Json = {"model": model.id, "stream": True, "stream_options": {"include_usage": True}}
    fields["max_completion_tokens" if quirks.openai_fields else "max_tokens"] = request.max_tokens
    if request.cache_key and quirks.openai_fields:
        fields["prompt_cache_key"] = request.cache_key[-64:]
    if effort := encoding.effort_word(model):
        nested: Json = {"reasoning": {"effort": effort}}
        fields |= nested if quirks.nested_effort else {"reasoning_effort": effort}
    if tools := request.preamble.tools:
        fields["tools"] = [{"type": "function", "function": vars(tool)} for tool in tools]
        if not request.may_call_tools:
            fields["tool_choice"] = "none"
    return fields


def _takes_lists(model: Model) -> bool:
    """Servers of text-only models often accept content only as a string."""
    return model.vision or model.quirks.cache_marks


def _acknowledge_results(pieces: list[Piece]) -> list[Piece]:
    result = pieces[:1]
    for before, piece in pairwise(pieces):
        result += [_ACKNOWLEDGEMENT] if before.is_result and piece.role == "user" else []
        result.append(piece)
    return result


def _encode_message(model: Model, message: Message) -> Piece | None:
    if isinstance(message, AssistantMessage):
        return _encode_reply(model, message)
    if isinstance(message, ToolMessage):
        text = encoding.result_text(message)
        item: Json = {"role": "tool", "tool_call_id": _call_id(model, message.call_id)}
        item["content"] = [_content_part(text)] if model.quirks.cache_marks else text
        return encoding.result_piece(model, message, "tool", item, _encode_message, -len("}]}"))
    content = encoding.user_content(message)
    if _takes_lists(model):
        return Piece("user", encoding.dump_items([_content_part(x) for x in content]), mark_at=-1)
    return Piece("user", encoding.dump("\n\n".join(map(str, content)))[1:-1])


def _encode_reply(model: Model, message: AssistantMessage) -> Piece | None:
    parts = tuple(encoding.replayable_parts(model, message))
    if not parts:
        return None
    item: Json = {"role": "assistant", "content": text_of(parts) or None}
    if model.quirks.needs_reasoning_content:
        item["reasoning_content"] = ""
    for part in parts:
        if isinstance(part, Reasoning) and part.native:
            field = part.native["field"]
            item[field] = part.native.get("details", part.text)
    if calls := calls_of(parts):
        item["tool_calls"] = [_encode_call(model, call) for call in calls]
    return Piece("assistant", encoding.dump(item))


def _encode_call(model: Model, call: ToolCall) -> Json:
    arguments = encoding.dump(call.arguments).decode()
    function = {"name": encoding.tool_name(call.name), "arguments": arguments}
    item = {"id": _call_id(model, call.id), "type": "function", "function": function}
    return item | (call.native or {})


def _call_id(model: Model, call_id: str) -> str:
    if not model.quirks.mistral_rules or re.fullmatch(r"[A-Za-z0-9]{9}", call_id):
        return call_id
    return hashlib.sha256(call_id.encode()).hexdigest()[:9]


def _content_part(item: str | Image) -> Json:
    if isinstance(item, str):
        return {"type": "text", "text": item}
    return {"type": "image_url", "image_url": {"url": encoding.data_url(item), "detail": "high"}}


class ChatDecoder(Decoder):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._reasoning, self._text = Draft("reasoning"), Draft("text")
        self.drafts = [self._reasoning, self._text]
        self._calls: dict[int | None, Draft] = {}
        self._details: list[Json] = []
        self._refused = False

    def read(self, event: Json) -> bool:
        self._count(event)
        choice = (event.get("choices") or [{}])[0]
        if choice.get("error"):
            raise vendor_failure(self.model, 200, choice)
        delta = choice.get("delta") or {}
        self._add_content(delta.get("content"), self._text)
        self._add_content(delta.get("refusal"), self._text)
        self._refused |= bool(delta.get("refusal"))
        self._add_reasoning(delta)
        for fragment in delta.get("tool_calls") or ():
            self._add_call(fragment)
        if reason := choice.get("finish_reason"):
            if reason in _FAILED_FINISHES:
                raise failure(self.model, _FAILED_FINISHES[reason], f"it finished with {reason}")
            self.stop = "refusal" if self._refused else _STOPS.get(reason, "stop")
        return bool(reason) or any(value for name, value in delta.items() if name != "role")

    def read_sentinel(self) -> bool:
        self.stop = self.stop or "stop"
        return True

    def read_failed(self, event: Json) -> None:
        self._count(event)

    def finish(self) -> Completion:
        if self._details:
            self._reasoning.native = {"field": "reasoning_details", "details": self._details}
        # A last fragment that only repeats a call's id and name is no call of its own.
        self.drafts[3:] = [
            call
            for before, call in pairwise(self.drafts[2:])
            if call.text or (call.id, call.name) != (before.id, before.name)
        ]
        text = self._text.text
        if inline := _INLINE_REASONING.match(text):
            self._reasoning.fragments.append(inline[1])
            self._text.fragments = [text[inline.end() :]]
        return super().finish()

    def _count(self, event: Json) -> None:
        if counts := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self.usage = openai_usage(counts, "prompt_tokens", "completion_tokens")

    def _add_content(self, content: str | list[Json] | None, draft: Draft) -> None:
        if isinstance(content, str):
            draft.fragments.append(content)
            return
        for item in content or ():
            self._add_content(item.get("text"), draft)
            self._add_content(item.get("thinking"), self._reasoning)

    def _add_reasoning(self, delta: Json) -> None:
        field = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
        if text := delta.get(field):
            self._reasoning.fragments.append(text)
            self._reasoning.native = {"field": field}
        for detail in delta.get("reasoning_details") or ():
            last = self._details[-1] if self._details else {}
            is_same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
            if not self._details or not is_same or "data" in detail:
                self._details.append(dict(detail))
                continue
            joined = {
                name: (last.get(name) or "") + detail[name]
                for name in ("text", "summary")
                if detail.get(name)
            }
            last |= {name: value for name, value in detail.items() if value} | joined

    def _add_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        call_id, name = fragment.get("id") or "", function.get("name") or ""
        arguments = as_json_text(function.get("arguments"))
        draft = self._calls.get(fragment.get("index"))
        if draft is None or _begins_another_call(draft, call_id, name, arguments):
            draft = self._calls[fragment.get("index")] = Draft("call")
            self.drafts.append(draft)
        draft.id, draft.name = draft.id or call_id, draft.name or name
        draft.fragments.append(arguments)
        if extra := fragment.get("extra_content"):
            draft.native["extra_content"] = extra


def _begins_another_call(draft: Draft, call_id: str, name: str, arguments: str) -> bool:
    """Indexes and ids may be missing or reused, and some servers repeat the name throughout."""
    if not name or not draft.name:
        return False
    if name != draft.name or (call_id and draft.id and call_id != draft.id):
        return True
    if arguments and not arguments.lstrip().startswith("{"):
        return False
    so_far = draft.finish()
    return isinstance(so_far, ToolCall) and bool(draft.text.strip()) and not so_far.problem
