import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightloom.providers.errors import ProviderError
from nightloom.providers.messages import calls_of, text_of
from nightloom.providers.sse import read_events
from nightloom.scripted import Call, Step
from tests.providers.helpers import APIS, chunk, decode_bytes, model_for, request_of, sse, user

CHAT = model_for("openai")
TEXTS = st.text(st.sampled_from('a é\u2028\u2029\x85\x0b\x0c\x1e😀\n\r:"\\'), max_size=12)


def fragment(arguments, name=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def chat(*events):
    return decode_bytes(CHAT, [sse(*events)])


@given(st.lists(TEXTS, max_size=5), st.sampled_from(["\n", "\r", "\r\n"]), st.data())
def test_events_survive_any_chunking_and_line_ending(texts, ending, data):
    payloads = [json.dumps(text, ensure_ascii=False) for text in texts]
    lines = [line for each in payloads for line in (": hi", f"data: {each}", "data:more", "")]
    stream = "".join(line + ending for line in lines).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    for edges in ([0, *cuts, len(stream)], range(len(stream) + 1)):
        events = read_events(stream[start:end] for start, end in pairwise(edges))
        assert [event.data for event in events] == [f"{each}\nmore" for each in payloads]


def test_a_stream_cut_anywhere_never_gives_a_partial_reply():
    stream = sse(chunk(content="Hi"), fragment('{"a":', "bash"), fragment("1}"), chunk("stop"))
    for end in range(len(stream.rstrip())):
        with pytest.raises(ProviderError, match="ended early"):
            decode_bytes(CHAT, [stream[:end]])


KEYS = st.sampled_from(
    "type choices delta content tool_calls function usage candidates parts text error "  # noqa: SIM905
    "index message response item finish_reason finishReason code".split()
)
WORDS = st.sampled_from(["message_start", "message_delta", "response.completed", "stop", "STOP"])
VALUES = st.recursive(
    st.none() | st.integers(0, 500) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(st.sampled_from(APIS), st.lists(st.dictionaries(KEYS, VALUES, max_size=4), max_size=3))
def test_nonsense_ends_in_a_provider_error(api, events):
    with pytest.raises(ProviderError):
        decode_bytes(model_for(api), [sse(*events, {"error": "last"})])


def test_a_garbled_event_spoils_the_reply():
    with pytest.raises(ProviderError, match="unreadable"):
        chat(chunk(content="Do "), '{"choices": [{"delta": {"content": "not', chunk("stop"))


@pytest.mark.parametrize("arguments", ['{"content": "half a fi', "[]", '"ls"', '{"n": NaN}'])
@pytest.mark.parametrize("api", ["anthropic", "openai", "openai-responses"])
def test_unreadable_arguments_are_reported_never_repaired(api, play, client, arguments):
    _, model = play(api, [Step(calls=[Call("write", arguments)])])
    (call,) = calls_of(client.complete(model, request_of([user("Go")])).parts)
    assert call.arguments == {}
    assert "JSON" in call.problem


@pytest.mark.parametrize("cut", ['{"command": "rm -r bu', ""])
@pytest.mark.parametrize("api", ["anthropic", "openai", "openai-responses"])
def test_a_call_cut_by_the_output_limit_is_dropped(api, play, client, cut):
    calls = [Call("bash", {"command": "ls"}), Call("bash", cut)]
    _, model = play(api, [Step(calls=calls, stop="length")])
    reply = client.complete(model, request_of([user("Go")]))
    assert reply.stop == "length"
    assert [call.arguments for call in calls_of(reply.parts)] == [{"command": "ls"}]


def test_a_refusal_is_not_an_ordinary_stop(api, play, client):
    _, model = play(api, [Step("No.", stop="refusal")])
    assert client.complete(model, request_of([user("Go")])).stop == "refusal"


@pytest.mark.parametrize("reason", ["pause_turn", "server_timeout", "schema_enforcement_failed"])
def test_a_message_that_anthropic_gave_up_on_is_no_answer(reason):
    text = {
        "type": "content_block_start",
        "index": 0,
        "content_block": {"type": "text", "text": "A"},
    }
    end = {"type": "message_delta", "delta": {"stop_reason": reason}}
    with pytest.raises(ProviderError, match=reason):
        decode_bytes(model_for("anthropic"), [sse(text, end)])


def test_a_reply_that_vllm_cut_for_repeating_itself_is_no_answer():
    with pytest.raises(ProviderError, match="repetition"):
        chat(chunk(content="and and and"), chunk("repetition"))


@pytest.mark.parametrize("reason", ["ESCALATION", "MODEL_ARMOR"])
def test_a_reply_that_gemini_filtered_is_a_refusal(reason):
    stream = sse({"candidates": [{"finishReason": reason}]})
    assert decode_bytes(model_for("gemini"), [stream]).stop == "refusal"


@pytest.mark.parametrize("index", [{"index": 0}, {}])
@pytest.mark.parametrize("ids", [("a", "b"), ("", ""), ("a", "a")])
@pytest.mark.parametrize("opening", ["", "{"])
def test_calls_stay_apart_without_distinct_indexes_or_ids(index, ids, opening):
    events = []
    for n, call_id in enumerate(ids):
        rest = json.dumps({"n": n}).removeprefix(opening)
        events += [fragment(opening, "bash", id=call_id, **index), fragment(rest, **index)]
    reply = chat(*events, chunk("stop"))
    assert reply.stop == "tool_calls"
    assert [(c.id, c.arguments) for c in reply.parts] == [(ids[0], {"n": 0}), (ids[1], {"n": 1})]


def test_a_name_repeated_on_every_fragment_is_one_call():
    events = [fragment(text, "bash", id="a", index=0) for text in ("", '{"a":', '{"b":1}}', "")]
    assert [call.arguments for call in chat(*events, "[DONE]").parts] == [{"a": {"b": 1}}]


def test_a_nameless_call_is_not_mistaken_for_a_final_answer():
    (call,) = calls_of(chat(chunk(content="Next."), fragment("{}"), chunk("stop")).parts)
    assert call.problem


def test_inline_thinking_is_not_text():
    reply = chat(chunk(content="<thi"), chunk(content="nk>Hm.</think>\nYes."), chunk("stop"))
    assert [(p.type, p.text) for p in reply.parts] == [("reasoning", "Hm."), ("text", "Yes.")]


def test_a_character_split_between_events_is_joined():
    reply = chat(chunk(content="\ud83d"), chunk(content="\ude00 \ud83d"), chunk("stop"))
    assert text_of(reply.parts) == "😀 \ufffd"
