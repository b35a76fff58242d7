"""Recorded traffic decodes to what the vendors' own SDKs make of it."""

import json
from pathlib import Path

import pytest

from nightloom.providers.errors import Failure, ProviderError, vendor_failure
from nightloom.providers.messages import calls_of, text_of
from tests.providers.helpers import decode_bytes, model_for, reply_of, sent, user

WIRE = Path(__file__).parents[3] / "shared" / "wire"
APIS = {
    "anthropic-messages": "anthropic",
    "anthropic-sdk": "anthropic",
    "openai-chat": "openai",
    "openai-responses": "openai-responses",
    "gemini": "gemini",
}
pytestmark = pytest.mark.skipif(not WIRE.is_dir(), reason="the recordings are not here")


def each(pattern):
    paths = sorted(WIRE.glob(pattern))
    return pytest.mark.parametrize("path", paths, ids=[f"{p.parent.name}/{p.name}" for p in paths])


def expected_for(path):
    return json.loads(path.with_name(path.name.split(".")[0] + ".expected.json").read_text())


@each("*/*.sse")
def test_stream(path):
    model, expected = model_for(APIS[path.parent.name]), expected_for(path)
    if expected["stop"] == "error":
        with pytest.raises(ProviderError) as caught:
            decode_bytes(model, [path.read_bytes()])
        assert caught.value.vendor_message == expected["error"]
        return
    reply = decode_bytes(model, [path.read_bytes()])
    assert expected == {
        "text": text_of(reply.parts),
        "tool_calls": [{"name": c.name, "arguments": c.arguments} for c in calls_of(reply.parts)],
        "stop": reply.stop,
        "input_tokens": reply.usage.input,
        "cached_tokens": reply.usage.cache_read,
        "output_tokens": reply.usage.output,
    }


@each("*/*.error.json")
def test_error(path):
    recorded = json.loads(path.read_text())
    model = model_for(APIS[path.parent.name])
    error = vendor_failure(model, recorded["status"], recorded["body"], recorded["headers"])
    kinds = {
        "unknown-model": Failure.UNKNOWN_MODEL,
        "429": Failure.THROTTLED,
        "tool-use-failed": Failure.TRANSIENT,
        "reasoning-without": Failure.STALE_REASONING,
    }
    assert error.vendor_message == expected_for(path)["error"]
    assert error.kind == next((kinds[word] for word in kinds if word in path.name), Failure.INVALID)


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("anthropic-messages/thinking", "signature"),
        ("anthropic-messages/redacted-thinking", "data"),
        ("openai-chat/openrouter-signed-reasoning", "signature"),
        ("openai-responses/commentary-then-tool-call", "encrypted_content"),
        ("openai-responses/commentary-then-tool-call", "phase"),
        ("gemini/tool-call-thought-signature", "thoughtSignature"),
        ("gemini/json-text-signature", "thoughtSignature"),
    ],
)
def test_signatures_return_unchanged_to_their_model_and_to_no_other(name, field):
    recording = (WIRE / f"{name}.sse").read_bytes()
    model = model_for(APIS[name.split("/")[0]])
    messages = [user("Hi"), reply_of(model, decode_bytes(model, [recording]))]
    value = json.dumps(sent(model, messages)).split(f'"{field}": "')[1].split('"')[0]
    assert value
    assert f'"{value}"'.encode() in recording
    assert value not in json.dumps(sent(model_for(model.api, "other"), messages))
