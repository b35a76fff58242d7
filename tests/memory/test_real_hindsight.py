"""Whole runs against a real Hindsight server."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from nightloom.config.loading import load_job
from nightloom.memory.backends import check_memory
from nightloom.scripted import Call, Step, call, say
from nightloom.session.entries.memory import Retain
from nightloom.store import open_store
from tests.support.runs import wait_for
from tests.support.services.hindsight import running_hindsight

pytestmark = pytest.mark.services

FIX = call("edit", path="app.py", old="1", new="2")
CHECK = "grep -q 2 app.py"
FACT = "The billing rate is defined in app.py and audited by Marguerite."
MEMORY = {"backend": "hindsight"}


@pytest.fixture
def api(hindsight, monkeypatch):
    monkeypatch.setenv("HINDSIGHT_API_URL", hindsight.url)
    monkeypatch.setenv("HINDSIGHT_API_TOKEN", hindsight.token)
    monkeypatch.setenv("HINDSIGHT_BANK_ID", uuid.uuid4().hex)
    headers = {"authorization": f"Bearer {hindsight.token}"}
    with httpx.Client(base_url=f"{hindsight.url}/v1/default/banks", headers=headers) as client:
        yield client


@pytest.fixture
def night(run, api):
    """A run, and then the time that the server needs to take its retains in."""

    def call(script, **settings):
        done = run(script, memory=MEMORY, **settings)
        assert done.json["memory"]["status"] == "ok", done.err
        for retain in done.log.every(Retain):
            path = f"/{retain.bank}/operations/{retain.operation}"
            wait_for(lambda path=path: api.get(path).json()["status"] == "completed")
        return done

    return call


@pytest.mark.parametrize("scoping", ["per-project-tagged", "per-project"])
def test_a_fact_reaches_the_next_run_and_no_other_repository(
    night, cli, job_file, repo, namesake, scoping
):
    settings = {"hindsight": {"scoping": scoping}, "verify": CHECK}
    night([FIX, say(FACT)], **settings)

    system = night([FIX, say("Done.")], **settings).requests[0].system
    assert "Marguerite" in system.partition("## Worked")[2] and "## Unconfirmed" not in system
    other = night(
        [FIX, say("The rate here belongs to Ignatius.")], repos=[str(namesake)], **settings
    )
    assert "Marguerite" not in other.requests[0].text

    job = job_file(memory=MEMORY, **settings)
    assert cli("memory", "stats", "--job", job, "--json").json["worked"] == 2
    assert cli("memory", "clear", "--job", job).code == 0
    assert cli("memory", "view", "--job", job).out == ""
    assert "Ignatius" in cli("memory", "view", "--job", job, "--repo", namesake).out


def test_a_failure_is_a_warning_and_the_tools_work(night, api):
    note = call("retain", items=[{"content": "Deleting the rate check is what Bartholomew tried."}])
    mission = {"bankMission": "Keep the books."}
    failed = night([note, say("Done.")], verify=CHECK, attempts=1, hindsight=mission)
    assert "Keep the books." in api.get(f"/{failed.log.latest(Retain).bank}/config").text

    done = night([call("recall", query="rate check"), call("reflect", query="rate"), say("Done.")])
    for text in (done.requests[0].system, done.requests[1].last_result):
        assert "Bartholomew" in text.partition("## FAILED")[2] and "## Worked" not in text
    assert "<memories>" in done.requests[2].last_result


@pytest.mark.parametrize("mode", ["full-session", "last-turn"])
def test_each_turn_is_stored_once_though_every_retain_arrives_twice(night, api, mode):
    script = [
        Step(
            f"Turn marker-{turn} looks at the rate.",
            [Call("read", {"path": "app.py", "limit": turn + 1})],
        )
        for turn in range(8)
    ]
    done = night([*script, say("Done.")], hindsight={"retainMode": mode, "retainEveryNTurns": 2})
    for retain in done.log.every(Retain):
        body = {"items": [retain.item], "async": True, "operation_id": retain.operation}
        api.post(f"/{retain.bank}/memories", json=body).raise_for_status()

    assert api.get(f"/{retain.bank}/stats").json()["operations_by_status"].get("failed", 0) == 0
    documents = api.get(f"/{retain.bank}/documents").json()["items"]
    stored = "".join(
        api.get(f"/{retain.bank}/documents/{each['id']}").json()["original_text"]
        for each in documents
    )
    assert [stored.count(f"marker-{turn}") for turn in range(8)] == [1] * 8


def test_a_wrong_token_degrades_memory_and_fails_the_check(run, api, job_file, cli, monkeypatch):
    assert "hindsight" in check_memory(load_job(job_file(memory=MEMORY)), open_store())
    monkeypatch.setenv("HINDSIGHT_API_TOKEN", "wrong")

    done = run([FIX, say("Done.")], memory=MEMORY, verify=CHECK)
    assert done.outcome == "verified" and "401" in done.json["memory"]["problems"][0]
    assert cli("memory", "stats", "--job", job_file(memory=MEMORY)).code == 4


def test_a_later_verdict_replaces_an_earlier_one(night, cli, job_file):
    first = night([Step(FACT, FIX.calls), say("Done.")], verify=CHECK, limits={"turns": 1})
    job = job_file(memory=MEMORY)
    assert "## Worked" not in cli("memory", "view", "--job", job).out

    assert cli("resume", first.session, "--set", "limits.turns=9").code == 0
    wait_for(lambda: "Marguerite" in cli("memory", "view", "--job", job).out.split("## Unconf")[0])
    assert cli("memory", "stats", "--job", job, "--json").json["unconfirmed"] == 0


class _Model(BaseHTTPRequestHandler):
    """The server's own model. It finds no facts, and answers with the status that it is set to."""

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        message = {"role": "assistant", "content": '{"facts": []}'}
        data = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(self.server.status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as server:
        server.status = 200
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_retains_outlast_a_server_whose_model_refuses_its_key(run, cli, job_file, postgres, model):
    def stats():
        return cli("memory", "stats", "--job", job, "--json").json

    url = f"http://127.0.0.1:{model.server_port}/v1"
    with running_hindsight(
        postgres, LLM_PROVIDER="openai", LLM_API_KEY="any", LLM_BASE_URL=url
    ) as server:
        settings = {"memory": MEMORY, "hindsight": {"apiUrl": server.url, "apiToken": server.token}}
        model.status = 401
        run([FIX, say(FACT)], verify=CHECK, **settings)
        job = job_file(**settings)
        wait_for(lambda: stats()["failedRetains"] == 2)
        refused = cli("memory", "rebuild", "--job", job)
        assert refused.code == 4 and "ProviderAuthError" in refused.err

        model.status = 200
        assert cli("memory", "rebuild", "--job", job).code == 0
        assert [stats()[key] for key in ("documents", "worked", "failedRetains")] == [2, 1, 0]

        run([say("Done.")], **settings)
        assert cli("memory", "clear", "--job", job).code == 0
        assert [stats()[key] for key in ("documents", "pendingRetains")] == [0, 0]
