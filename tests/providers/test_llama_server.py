from contextlib import closing

import pytest

from nightloom.config.job import Job
from nightloom.providers.catalogue import Catalogue
from nightloom.providers.client import ModelClient
from nightloom.providers.errors import Failure, ProviderError
from nightloom.providers.messages import Preamble, Request, ToolSpec, calls_of
from tests.providers.helpers import reply_of, results_for, user

pytestmark = pytest.mark.services

NAMES = ["path", "old", "new"]
SCHEMA = {"type": "object", "properties": {n: {"type": "string"} for n in NAMES}, "required": NAMES}
PREAMBLE = Preamble("", (ToolSpec("edit", "Replace text in a file.", SCHEMA),))
TASK = user("File a.py contains: x = 1\nUse the edit tool to change x = 1 to x = 2 in a.py.")


@pytest.fixture(params=["anthropic", "openai", "openai-responses"])
def model(request, llama_server, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", llama_server.key)
    local = {"api": request.param, "baseUrl": f"{llama_server.url}/v1", "apiKeyEnv": "LOCAL_KEY"}
    job = Job(providers={"local": local}, models={"local/smol": {"contextWindow": 32_000}})
    return Catalogue(job).resolve("local/smol")


def test_a_real_server_streams_a_tool_call_and_takes_its_result(model, stop, raw_events):
    with closing(ModelClient(stop, raw_events, idle_seconds=200)) as client:
        first = client.complete(model, Request(PREAMBLE, (TASK,), 200))
        call = calls_of(first.parts)[0]
        assert (call.name, set(call.arguments), call.problem) == ("edit", set(NAMES), None)
        reply = reply_of(model, first)
        second = client.complete(model, Request(PREAMBLE, (TASK, reply, *results_for(reply)), 16))
    assert second.usage.input > first.usage.input > 0


def test_a_real_server_names_its_window_on_overflow(model, client, llama_server):
    with pytest.raises(ProviderError) as caught:
        client.complete(model, Request(PREAMBLE, (user("word " * 6000),), 16))
    assert (caught.value.kind, caught.value.window) == (
        Failure.OVERFLOW,
        llama_server.context_window,
    )
