import gc
import json
import re
import weakref

import pytest

from nightloom.providers.apis import ENCODERS
from nightloom.providers.messages import AssistantMessage, Reasoning, Text, ToolCall, ToolMessage
from tests.providers.helpers import model_for, picture, request_of, results_for, sent, user


def turn(name, *before, calls=1, by="test/small"):
    made = [ToolCall(id=f"{name}{n}", name="bash") for n in range(calls)]
    reply = AssistantMessage((*before, *made), by)
    return [reply, *results_for(reply)]


def marked(body):
    return [n for n, item in enumerate(body["messages"]) if "cache_control" in json.dumps(item)]


def test_cache_marks_end_the_system_prompt_the_edges_and_the_request():
    model = model_for("anthropic")
    messages = [user("Go"), *turn("a"), *turn("b"), *turn("c")]
    body = sent(model, messages, cache_edges=(0, 2, 4))
    assert "cache_control" in body["system"][-1]
    assert marked(body) == [0, 2, 6]
    assert marked(sent(model, messages)) == [6]


def test_a_turn_of_many_calls_still_finds_the_cached_prefix():
    assert marked(sent(model_for("anthropic"), [user("Go"), *turn("a", calls=12)])) == [0, 2]


def test_chat_completions_gets_cache_marks_only_where_they_are_needed():
    messages = [user("Go"), *turn("a")]
    body = sent(model_for("openai", quirks={"cache_marks": True}), messages, cache_edges=(1,))
    assert marked(body) == [0, 1, 3]
    assert "cache_control" in body["messages"][3]["content"][0]
    assert marked(sent(model_for("openai"), messages, cache_edges=(1,))) == []


@pytest.mark.parametrize("is_openai", [True, False])
def test_only_openai_gets_its_own_fields(is_openai):
    model = model_for("openai", quirks={"openai_fields": is_openai})
    body = sent(model, [user("Go")], cache_key="session")
    assert ("prompt_cache_key" in body) == ("max_completion_tokens" in body) == is_openai
    assert ("max_tokens" in body) != is_openai


def test_a_thinking_budget_is_sent_only_where_it_is_legal():
    model = model_for("anthropic", effort="high", quirks={"thinking": "budget"})
    thought = Reasoning(text="Hm.", native={"signature": "s"})
    own, foreign = turn("a", thought), turn("a", thought, by="test/other")
    assert sent(model, [user("Go"), *own, *turn("b")])["thinking"]["budget_tokens"] == 4096
    assert "thinking" not in sent(model, [user("Go"), *foreign])
    assert "thinking" not in sent(model, [user("Go")], max_tokens=1500)
    done = AssistantMessage((Text(text="Done."),), None)
    assert "thinking" in sent(model, [user("Go"), *foreign, done, user("More")])


def test_a_model_that_binds_thinking_is_asked_to_drop_stale_blocks():
    model = model_for("anthropic", quirks={"always_thinks": True, "binds_thinking": True})
    binding = sent(model, [user("Go")])["thinking"]["block_binding"]
    assert binding == {"prefix_mismatch_behavior": "drop_block"}
    headers = ENCODERS["anthropic"](model, request_of([user("Go")]), None).headers
    assert headers["anthropic-beta"].startswith("thinking-binding-controls")


def test_hidden_thinking_is_streamed_so_that_it_is_not_taken_for_a_stall():
    always = model_for("anthropic", quirks={"always_thinks": True, "hides_thinking": True})
    assert sent(always, [user("Go")])["thinking"] == {"type": "adaptive", "display": "summarized"}
    older = model_for("anthropic", effort="high")
    assert sent(older, [user("Go")])["thinking"] == {"type": "adaptive"}


def test_responses_gets_breakpoints_at_the_edges_only_where_they_are_needed():
    messages = [user("Go"), *turn("a"), *turn("b")]
    model = model_for("openai-responses", quirks={"cache_breakpoints": True})
    first, _, edge, *rest = sent(model, messages, cache_edges=(0, 2))["input"]
    for block in (first["content"][0], edge["output"][0]):
        assert block["prompt_cache_breakpoint"] == {"mode": "explicit"}
    older = sent(model_for("openai-responses"), messages, cache_edges=(0, 2))
    assert "breakpoint" not in json.dumps([rest, older])


def test_effort_is_sent_only_when_set(api):
    assert "medium" in json.dumps(sent(model_for(api, effort="medium"), [user("Go")])).lower()
    assert not re.search("effort|thinking", json.dumps(sent(model_for(api), [user("Go")])))


def test_mistral_gets_short_ids_and_no_user_message_after_a_result():
    model = model_for("openai", quirks={"mistral_rules": True})
    _, _, reply, result, *rest = sent(model, [user("Go"), *turn("call_"), user("More")])["messages"]
    assert re.fullmatch("[A-Za-z0-9]{9}", result["tool_call_id"])
    assert reply["tool_calls"][0]["id"] == result["tool_call_id"]
    assert [message["role"] for message in rest] == ["assistant", "user"]


def test_deepseek_gets_reasoning_content_on_every_assistant_message():
    model = model_for("openai", quirks={"needs_reasoning_content": True})
    thought = Reasoning(text="Hm.", native={"field": "reasoning_content"})
    messages = sent(model, [user("Go"), *turn("a", thought), *turn("b")])["messages"]
    assert [m["reasoning_content"] for m in messages if m["role"] == "assistant"] == ["Hm.", ""]


def test_a_text_model_gets_neighbouring_user_messages_as_one_string():
    body = sent(model_for("openai", vision=False), [user("One", '"Two"'), user("Three")])
    assert body["messages"][1:] == [{"role": "user", "content": 'One\n\n"Two"\n\nThree'}]


def test_reasoning_that_cannot_be_replayed_takes_its_siblings_ids_along():
    text = Text(text="Done.", native={"id": "msg_1", "phase": "final_answer"})
    reply = AssistantMessage((Reasoning(native={"id": "rs_1"}), text), "test/small")
    _, item, _ = sent(model_for("openai-responses"), [user("Go"), reply, user("More")])["input"]
    assert (item["content"], item["phase"]) == ("Done.", "final_answer")
    assert "id" not in item


def test_tool_images_wait_for_the_last_result():
    reply, _, second = turn("a", calls=2)
    first = ToolMessage("a0", "read", "An image.", (picture(),))
    messages = sent(model_for("openai"), [user("Go"), reply, first, second])["messages"]
    assert [message["role"] for message in messages[3:]] == ["tool", "tool", "user"]
    assert messages[-1]["content"][-1]["image_url"]["detail"] == "high"


def test_a_message_is_encoded_once_and_not_kept_alive(api):
    messages = [user("A particular text"), *turn("a")]
    bodies = [ENCODERS[api](model_for(api), request_of(messages), None).body for _ in range(2)]
    first, second = (next(part for part in body if b"particular" in part) for body in bodies)
    assert first is second
    watched = weakref.ref(messages.pop(0))
    gc.collect()
    assert watched() is None
