import pickle
import socket
import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest

from nightloom.errors import Cancelled
from nightloom.providers.client import ModelClient
from nightloom.providers.errors import Failure, ProviderError
from nightloom.providers.messages import (
    AssistantMessage,
    Text,
    ToolCall,
    ToolMessage,
    calls_of,
    text_of,
)
from nightloom.scripted import (
    Call,
    Cut,
    Empty,
    ScriptedModel,
    Stall,
    Status,
    Step,
    StreamError,
    bash,
    say,
)
from tests.providers.helpers import (
    chunk,
    model_for,
    picture,
    reply_of,
    request_of,
    results_for,
    sse,
    user,
)

HELLO = request_of([user("Hello")])


def failure_of(client, model, request=HELLO):
    with pytest.raises(ProviderError) as caught:
        client.complete(model, request)
    return caught.value


def take_turn(client, model, messages):
    parts = reply_of(model, client.complete(model, request_of(messages))).parts
    named = [
        part.model_copy(update={"id": part.id or f"call_{len(messages)}_{n}"})
        if isinstance(part, ToolCall)
        else part
        for n, part in enumerate(parts)
    ]
    reply = AssistantMessage(tuple(named), model.name)
    messages += [reply, *results_for(reply)]


def test_reasoning_returns_to_its_model_and_is_kept_from_the_next(api, play, client):
    provider, model = play(api, [bash("ls", reasoning="First look."), bash("pwd"), say("Done.")])
    messages = [user("Go")]
    take_turn(client, model, messages)
    take_turn(client, model, messages)
    take_turn(client, replace(model, name=f"{api}/large", id="large"), messages)
    _, same, other = provider.requests
    assert any(block.signature or block.kind == "reasoning" for block in same.blocks)
    assert not any(block.signature or block.kind == "reasoning" for block in other.blocks)
    assert text_of(messages[-1].parts) == "Done."


def test_an_untidy_history_is_accepted(api, play, client):
    provider, model = play(api, lambda request: say("Done."))
    calls = (ToolCall(id="a", name="no such.tool"), Text(text=" "), ToolCall(id="b", name="bash"))
    messages = [
        user(" "),
        user("half a pair \ud83d", picture()),
        AssistantMessage((), None),
        AssistantMessage((Text(text="One."),), None),
        AssistantMessage(calls, None),
        ToolMessage("a", "no such.tool", "", (picture(),), is_error=True),
        ToolMessage("b", "bash", "\n", (picture(),)),
        AssistantMessage((Text(text="Two."),), None),
    ]
    client.complete(model, request_of(messages, cache_edges=(1, 2, 5)))
    assert [request.images for request in provider.requests] == [3]


def test_a_summary_request_keeps_the_tools_but_forbids_them(api, play, client):
    provider, model = play(api, [], aside="Summary.")
    reply = client.complete(model, replace(HELLO, may_call_tools=False))
    assert (text_of(reply.parts), provider.requests[0].tools) == ("Summary.", ["bash"])


@pytest.mark.parametrize("fault", [Cut(), StreamError(), Empty(), 500, 529, 429], ids=str)
def test_a_failed_attempt_is_one_request_and_may_be_retried(api, play, client, fault):
    calls = [Call("bash", {"command": "first"}), Call("bash", {"command": "second " * 20})]
    provider, model = play(api, [Step("Running.", calls, faults=[fault])])
    assert failure_of(client, model).retryable
    assert len(provider.requests) == 1
    assert len(calls_of(client.complete(model, HELLO).parts)) == 2


def test_an_empty_reply_is_still_billed(api, play, client):
    provider, model = play(api, [say("Hi.", faults=[Empty()])])
    assert failure_of(client, model).usage.input == provider.requests[0].tokens


@pytest.mark.parametrize("keep_alive", [None, 0.02])
def test_a_stalled_stream_is_given_up_despite_keep_alives(api, play, stop, raw_events, keep_alive):
    _, model = play(api, [say("Some words. " * 9, faults=[Stall(keep_alive)])])
    error = failure_of(ModelClient(stop, raw_events, idle_seconds=0.2), model)
    assert error.retryable
    assert "nothing new came for 0.2 s" in str(error)


def test_a_slow_stream_that_makes_progress_completes(play, stop, raw_events):
    _, model = play("openai", [say("word " * 150, seconds_between_events=0.05)])
    with closing(ModelClient(stop, raw_events, idle_seconds=1)) as client:
        assert text_of(client.complete(model, HELLO).parts) == "word " * 150


def test_a_whole_reply_stands_though_the_stream_stays_open(serve, stop, raw_events):
    url, _ = serve(sse(chunk("stop", content="Hi.")), ends=False)
    reply = ModelClient(stop, raw_events, 1).complete(model_for("openai", url=url), HELLO)
    assert text_of(reply.parts) == "Hi."


def test_a_stop_ends_the_wait_for_headers_and_hangs_up(client, stop):
    hung_up = threading.Event()

    def listen_in_silence():
        with listener.accept()[0] as peer:
            peer.recv(1)
            stop.stop(Cancelled("Stopped."))
            while peer.recv(65536):
                pass
        hung_up.set()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=listen_in_silence, daemon=True).start()
        model = model_for("openai", url=f"http://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(Cancelled):
            client.complete(model, HELLO)
        assert hung_up.wait(20)


def test_a_stop_ends_the_wait_for_bytes(play, client, stop):
    _, model = play("anthropic", [say("Some words. " * 9, faults=[Stall()])])
    threading.Timer(0.2, stop.stop, [Cancelled("Stopped.")]).start()
    started = time.monotonic()
    with pytest.raises(Cancelled):
        client.complete(model, HELLO)
    assert time.monotonic() - started < 30


def test_throttling_that_speaks_of_tokens_is_no_overflow(api, play, client):
    fault = Status(429, "Too many tokens, please wait.", {"retry-after": "1"})
    error = failure_of(client, play(api, [say("Hi.", faults=[fault])])[1])
    assert (error.kind, error.retry_after) == (Failure.THROTTLED, 1)


def test_an_overflow_is_recognised(api, play, client):
    _, model = play(api, [say("Hi.")], models={"small": ScriptedModel(window=2000)})
    error = failure_of(client, model, request_of([user("word " * 9000)]))
    assert (error.kind, error.retryable) == (Failure.OVERFLOW, False)
    assert error.window == (None if api == "openai-responses" else 2000)


def test_an_overflow_inside_a_200_is_recognised(play, client):
    _, model = play("anthropic", [say("Hi", stop="overflow")])
    assert failure_of(client, model).kind is Failure.OVERFLOW


def test_a_wrong_key_and_an_unknown_model_are_bad_input(api, play, client, monkeypatch):
    _, model = play(api, [say("Hi.")], models={})
    unknown = failure_of(client, model)
    assert (unknown.kind, unknown.outcome.exit_code) == (Failure.UNKNOWN_MODEL, 2)
    monkeypatch.setenv(model.key_variable, "another-key")
    refused = pickle.loads(pickle.dumps(failure_of(client, model)))
    assert (refused.kind, refused.outcome.exit_code) == (Failure.AUTH, 2)
    assert model.key_variable in str(refused)


def test_thinking_bound_to_an_edited_history_is_withheld_from_the_next_attempt(play, client):
    steps = iter([bash("ls", reasoning="Look."), say("Done.")])
    _, model = play("anthropic", lambda request: next(steps))
    messages = [user("Go")]
    take_turn(client, model, messages)
    edited = request_of([user("Go on"), *messages[1:]])
    assert failure_of(client, model, edited).retryable
    assert text_of(client.complete(model, edited).parts) == "Done."


def test_a_refused_signature_is_final_when_none_was_sent(serve, client):
    url, _ = serve(b'{"error": {"message": "Invalid `signature` in `thinking` block"}}', 400)
    assert not failure_of(client, model_for("anthropic", url=url)).retryable


def test_a_model_that_cannot_think_is_asked_again_without_an_effort(play, client):
    _, model = play("openai", [say("Hi.")], models={"small": ScriptedModel(thinks=False)})
    model = replace(model, effort="medium")
    assert failure_of(client, model).retryable
    assert text_of(client.complete(model, HELLO).parts) == "Hi."


def test_a_refused_effort_is_final_when_none_was_sent(serve, client):
    url, _ = serve(b'{"error": {"message": "small does not support thinking"}}', 400)
    assert not failure_of(client, model_for("openai", url=url)).retryable


def test_one_connection_serves_every_turn_and_keeps_the_query(serve, client):
    url, seen = serve(sse(chunk("stop", content="Hi.")))
    model = model_for("openai", url=f"{url}/v1?api-version=preview")
    for text in ("short", "long " * 200_000):
        client.complete(model, request_of([user(text)]))
    assert seen[0].client_address == seen[1].client_address
    assert seen[0].path == "/v1/chat/completions?api-version=preview"


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (200, b"<html>Sign in</html>", Failure.INVALID),
        (301, b"", Failure.INVALID),
        (502, b"<html>Bad gateway</html>", Failure.TRANSIENT),
        (200, b"", Failure.TRANSIENT),
        (200, b'{"error":\n\n {"code": 402, "message": "No funds"}}', Failure.QUOTA),
    ],
)
def test_a_body_that_is_no_stream_is_explained(serve, client, raw_events, status, body, kind):
    error = failure_of(client, model_for("openai", url=serve(body, status)[0]))
    assert error.kind is kind
    assert "<html>" not in str(error)
    assert f"status={status}" in raw_events.export(str)
    assert body.decode()[-12:] in raw_events.export(str)


def test_a_key_that_the_server_echoes_stays_out_of_the_message(serve, client, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "k3y-0f-th3-us3r\n")
    url, seen = serve(b'{"error": "Bad key k3y-0f-th3-us3r"}', 401)
    error = failure_of(client, model_for("openai", url=url, key_variable="SOME_KEY"))
    assert seen[0].headers["authorization"] == "Bearer k3y-0f-th3-us3r"
    assert "k3y" not in str(error) + error.vendor_message


def test_a_server_that_is_down_is_named(client):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        error = failure_of(client, model_for("openai", url=f"http://me:hidden@{address}"))
    assert error.retryable
    assert address in str(error)
    assert "hidden" not in str(error)


def test_silent_truncation_is_an_overflow(serve, client):
    usage = {"usage": {"prompt_tokens": 4090, "completion_tokens": 2}}
    url, _ = serve(sse(chunk("stop", content="Hi."), usage))
    model = model_for("openai", url=url, quirks={"truncates_silently": True})
    assert client.complete(model, request_of([user("word " * 4000)])).stop == "stop"
    error = failure_of(client, model, request_of([user("word " * 6000)]))
    assert (error.kind, error.window, error.usage.input) == (Failure.OVERFLOW, 4096, 4090)
