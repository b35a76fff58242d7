import io
import json

import PIL.Image
from pydantic import TypeAdapter

from nightloom.providers.apis import DECODERS, ENCODERS
from nightloom.providers.messages import (
    AssistantMessage,
    Image,
    Part,
    Preamble,
    Request,
    ToolMessage,
    ToolSpec,
    UserMessage,
    calls_of,
)
from nightloom.providers.model import Model, Quirks
from nightloom.providers.sse import read_events

APIS = list(ENCODERS)
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
PREAMBLE = Preamble("Be brief.", (ToolSpec("bash", "Run a command.", SCHEMA),))
PARTS = TypeAdapter(tuple[Part, ...])


def model_for(api, model_id="small", url="http://127.0.0.1", quirks=None, **fields):
    fields = {"vision": True, "quirks": Quirks(**quirks or {})} | fields
    return Model(f"test/{model_id}", model_id, "test", api, url, 200_000, 8192, **fields)


def user(*content):
    return UserMessage(content)


def request_of(messages, **fields):
    return Request(PREAMBLE, tuple(messages), **{"max_tokens": 8192} | fields)


def reply_of(model, completion):
    """The reply as it comes back from storage."""
    return AssistantMessage(PARTS.validate_json(PARTS.dump_json(completion.parts)), model.name)


def sent(model, messages, **fields):
    encoded = ENCODERS[model.api](model, request_of(messages, **fields), None)
    return json.loads(b"".join(encoded.body))


def sse(*events):
    texts = [event if isinstance(event, str) else json.dumps(event) for event in events]
    return "".join(f"data: {text}\n\n" for text in texts).encode()


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def decode_bytes(model, chunks):
    decoder = DECODERS[model.api](model)
    for event in read_events(chunks):
        decoder.feed(event.data)
    return decoder.finish()


def picture():
    png = io.BytesIO()
    PIL.Image.new("L", (56, 56)).save(png, "PNG")
    return Image("image/png", png.getvalue(), 56, 56)


def results_for(message):
    return [ToolMessage(call.id, call.name, "ok") for call in calls_of(message.parts)]
