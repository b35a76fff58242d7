"""The scripted provider, spoken to by hand so that no other part of Nightloom vouches for it."""

import base64
import io
import json

import httpx
import pytest
from PIL import Image

from nightloom.scripted import (
    Call,
    Cut,
    Empty,
    ScriptedModel,
    ScriptedProvider,
    Stall,
    Status,
    Step,
    StreamError,
    bash,
    say,
)

CLIENT = httpx.Client(trust_env=False)
TOOLS = [{"name": "bash", "input_schema": {}}]
MARK = {"cache_control": {"type": "ephemeral"}}
TASK = {"role": "user", "content": "Do it."}


def post(provider, messages, timeout=5, **fields):
    body = {"model": "small", "max_tokens": 99, "stream": True, "tools": TOOLS, **fields}
    return CLIENT.post(
        f"{provider.url}/v1/messages",
        json=body | {"messages": messages},
        headers={"x-api-key": provider.key},
        timeout=timeout,
    )


def events(response):
    return [json.loads(line[6:]) for line in response.text.splitlines() if line[:7] == "data: {"]


def turn(provider, messages, **fields):
    """The conversation after one more reply and the user's answer to it."""
    content = []
    for event in events(post(provider, messages, **fields).raise_for_status()):
        if event["type"] == "content_block_start":
            content.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            _, (key, piece) = event["delta"].items()
            content[-1][key] = content[-1].get(key, "") + piece
    calls = [block for block in content if block["type"] == "tool_use"]
    for call in calls:
        call["input"] = json.loads(call.pop("partial_json"))
    answer = [result(call["id"]) for call in calls] or "Go on."
    return [*messages, assistant(*content), {"role": "user", "content": answer}]


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


def user(*content):
    return {"role": "user", "content": list(content)}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "bash", "input": {}}


def result(call_id):
    return {"type": "tool_result", "tool_use_id": call_id, "content": "ok"}


def image():
    file = io.BytesIO()
    Image.new("L", (56, 56)).save(file, "PNG")
    return {"type": "image", "source": {"data": base64.b64encode(file.getvalue()).decode()}}


def test_the_step_follows_from_the_request_even_after_compaction():
    with ScriptedProvider([bash("a"), say("Done?"), bash("b"), say("Done.")]) as provider:
        history = turn(provider, turn(provider, turn(provider, [TASK])))
        assert turn(provider, [TASK, *history[-2:]])[-2] == assistant(text("Done."))
        turn(provider, [TASK, *history[-4:-2]])
        turn(provider, [TASK])
        assert turn(provider, turn(provider, history))[-2] == assistant(text("Done."))
    assert [request.step for request in provider.requests] == [0, 1, 2, 3, 2, 0, 3, 4]
    assert provider.requests[1].last_result == "ok"
    assert provider.requests[2].last_prompt == "Go on."


def test_chosen_call_ids_do_not_lose_the_place():
    script = [Step(calls=[Call("bash", {}, id="mine")]), say("Done.")]
    with ScriptedProvider(script) as provider:
        assert turn(provider, turn(provider, [TASK]))[-2] == assistant(text("Done."))


def test_a_request_for_a_handoff_is_an_aside_though_it_offers_tools():
    with ScriptedProvider([bash("a")], aside="Notes.") as provider:
        history = [*turn(provider, [TASK]), user(text("Summarise the work so far."))]
        assert turn(provider, history)[-2] == assistant(text("Notes."))


def test_asides_play_in_order_apart_from_the_script():
    with ScriptedProvider([bash("a")], aside=[say("One."), say("Two.")]) as provider:
        assert turn(provider, [TASK], tools=[])[1] == assistant(text("One."))
        assert turn(provider, [TASK], tool_choice={"type": "none"})[1] == assistant(text("Two."))


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([TASK, assistant(use("a")), TASK], "no result"),
        ([TASK, assistant(use("a")), user(text("first"), result("a"))], "no result"),
        ([user(result("a"))], "no such tool call"),
        ([TASK, *[assistant(use("a")), user(result("a"))] * 2], "unique"),
        ([TASK, assistant(use("a:1")), user(result("a:1"))], "malformed"),
        ([user(text(" \n"))], "non-whitespace"),
        ([user(*[text("a", **MARK)] * 5)], "maximum of 4"),
        ([user(*[image()] * 3)], "Too many images"),
        ([user(text("word " * 1000))], "prompt is too long"),
    ],
)
def test_refuses_what_the_vendor_refuses(messages, words):
    with ScriptedProvider([say("Hi.")], {"small": ScriptedModel(1000, max_images=2)}) as provider:
        response = post(provider, messages)
    assert response.status_code == 400
    assert words in response.json()["error"]["message"]
    assert len(provider.rejections) == 1


def test_refuses_unknown_models_missing_keys_and_images_for_a_text_model():
    with ScriptedProvider([say("Hi.")], {"small": ScriptedModel(vision=False)}) as provider:
        assert post(provider, [TASK], model="other").status_code == 404
        assert CLIENT.post(f"{provider.url}/v1/messages", json={}).status_code == 401
        assert "does not support image" in post(provider, [user(image())]).text


def test_signed_reasoning_is_bound_to_its_model_text_and_conversation():
    with ScriptedProvider([bash("a", reasoning="Hmm.")]) as provider:
        _, reply, answer = history = turn(provider, [TASK])
        thinking, call = reply["content"]
        assert post(provider, history).is_success
        assert "signature" in post(provider, history, model="large").json()["error"]["message"]
        assert post(
            provider, [TASK, assistant(thinking | {"thinking": "Hm"}, call), answer]
        ).is_error
        assert post(provider, [TASK, assistant(thinking | MARK, call), answer]).is_error
        assert "different conversation" in post(provider, [user(text("New.")), reply, answer]).text
        assert post(provider, [user(text("New.")), assistant(call), answer]).is_success


def test_a_marked_prefix_is_written_once_and_then_read():
    with ScriptedProvider([say("Hi.")], figures_only=True) as provider:
        for last in ("one", "two"):
            response = post(provider, [user(text("word " * 1000, **MARK), text(last))])
    first, second = provider.charges
    assert first.cache_write == second.cache_read > 1024
    assert events(response)[0]["message"]["usage"]["cache_read_input_tokens"] == second.cache_read
    assert provider.requests[0].tokens == first.input
    assert provider.requests[0].body == {}


def test_faults_are_served_once_each_before_the_step():
    limited = Status(429, "Slow down.", {"retry-after": "7"})
    step = say("Hello.", faults=[529, limited, Cut(), StreamError(), Empty(), Stall()])
    with ScriptedProvider([step]) as provider:
        assert post(provider, [TASK]).json()["error"]["type"] == "overloaded_error"
        assert post(provider, [TASK]).headers["retry-after"] == "7"
        assert events(post(provider, [TASK]))[-1]["delta"]["text"] == "Hel"
        assert events(post(provider, [TASK]))[-1]["type"] == "error"
        assert turn(provider, [TASK])[1] == assistant()
        with pytest.raises(httpx.ReadTimeout):
            post(provider, [TASK], timeout=0.2)
        assert turn(provider, [TASK])[1] == assistant(text("Hello."))


OTHER_APIS = {
    "/v1/chat/completions": lambda words: {
        "tools": [{"function": {"name": "bash"}}],
        "messages": [{"role": "user", "content": words}],
        "stream_options": {"include_usage": True},
    },
    "/v1/responses": lambda words: {
        "tools": [{"name": "bash"}],
        "input": [{"role": "user", "content": words}],
    },
    "/v1beta/models/small:streamGenerateContent": lambda words: {
        "tools": [{"functionDeclarations": [{"name": "bash"}]}],
        "contents": [{"role": "user", "parts": [{"text": words}]}],
    },
}


@pytest.mark.parametrize("path", OTHER_APIS)
def test_the_other_apis_stream_calls_cache_by_themselves_and_refuse_long_prompts(path):
    with ScriptedProvider([bash("ls", text="Hi.")], {"small": ScriptedModel(2000)}) as provider:
        headers = {"authorization": f"Bearer {provider.key}", "x-goog-api-key": provider.key}
        _, second, too_long = (
            CLIENT.post(
                provider.url + path,
                json={"model": "small", "stream": True, **OTHER_APIS[path]("word " * count)},
                headers=headers,
            )
            for count in (1000, 1000, 2000)
        )
    request = provider.requests[1]
    assert request.tools == ["bash"]
    assert f"call_{request.conversation}_0_0" in second.text
    assert provider.charges[1].cache_read == request.tokens
    assert f": {request.tokens}" in json.dumps(events(second)[-1])
    assert too_long.status_code == 400
    assert too_long.json()["error"]["message"] == provider.rejections[0]


def gemini_turns(*answered):
    signed = {"thoughtSignature": "skip_thought_signature_validator"}
    calls = [{"functionCall": {"id": call_id, "name": "bash"}} | signed for call_id in "ab"]
    results = [
        {"functionResponse": {"id": call_id, "name": name, "response": {"output": "ok"}}}
        for call_id, name in answered
    ]
    return [{"role": "model", "parts": calls}, {"role": "user", "parts": results}]


@pytest.mark.parametrize(
    ("turns", "status"),
    [
        (gemini_turns(("a", "bash"), ("b", "bash")), 200),
        (gemini_turns(("b", "bash"), ("a", "bash")), 400),
        (gemini_turns(("a", "bash"), ("b", "read")), 400),
        ([{"role": "model", "parts": [{"text": "I will"}]}], 400),
    ],
)
def test_gemini_wants_results_that_mirror_the_calls_and_the_user_last(turns, status):
    with ScriptedProvider(lambda request: say("Hi.")) as provider:
        response = CLIENT.post(
            f"{provider.url}/v1beta/models/small:streamGenerateContent",
            json={"contents": [{"role": "user", "parts": [{"text": "Go."}]}, *turns]},
            headers={"x-goog-api-key": provider.key},
        )
    assert response.status_code == status
