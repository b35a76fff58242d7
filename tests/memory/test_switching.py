"""Off, and moving between backends while a session runs."""

import re

import pytest

from nightloom.scripted import Call, Step, say
from tests.support.dashboard import task_runs_of
from tests.support.runs import finish

MEMORY_TOOLS = {"retain", "recall", "reflect"}


def turn(number):
    return Step(f"marker-{number}.", [Call("read", {"path": "app.py", "limit": number + 1})])


@pytest.mark.services
def test_off_imports_no_memory_code_and_shows_no_tool_or_task(
    prefect_api, play, job_file, spawn, home, monkeypatch
):
    monkeypatch.setenv("HINDSIGHT_RETAIN_MODE", "nonsense")
    provider = play([turn(0), say("Done.")])
    program = ("-X", "importtime", "-m", "nightloom")
    done = finish(spawn("run", "--job", job_file(), "--json", program=program))

    assert done.code == 0 and done.json["memory"] is None
    assert "nightloom.flows.memory_hooks" in done.err
    for module in ("memory", "flows.memory", "tasks.memory", "agent.remembering"):
        assert not re.search(rf"nightloom\.{module}\b", done.err)
    assert not MEMORY_TOOLS & set(provider.requests[0].tools)
    assert not any(
        "retain" in run.name or "recall" in run.name for run in task_runs_of(done.session, 7)
    )
    assert not (home / "store/memory").exists()


def test_a_running_session_switches_at_its_next_turn(run, play, cli, server):
    run(play([say("Done.")], aside="A local fact."), memory={"backend": "local"})
    server.facts = ["A remote fact."]
    switches = {0: "hindsight", 2: "local", 3: "off", 4: "hindsight"}
    stored_at = {}

    def script(request):
        stored_at[request.step] = server.stored
        if backend := switches.get(request.step):
            assert cli("memory", "use", backend, "--session", "moving").code == 0
        return turn(request.step) if request.step < 6 else say("Done.")

    done = run(script, "--session", "moving", hindsight={"apiUrl": server.url})

    seen = [
        (
            set(request.tools) >= MEMORY_TOOLS,
            "A remote fact" in request.system,
            "A local fact" in request.system,
        )
        for request in done.requests
    ]
    off, remote, local = (False, False, False), (True, True, False), (False, False, True)
    assert seen == [off, remote, remote, local, off, remote, remote]
    assert "marker-2" in stored_at[3]
    assert [server.stored.count(f"marker-{number}") for number in range(6)] == [0, 1, 1, 0, 0, 1]


def test_a_resume_that_turns_memory_off_flushes_first(remember, cli, server):
    server.fault = lambda request: 401
    first = remember([turn(0), turn(1), say("Done.")], limits={"turns": 1})
    server.fault = lambda request: None

    changes = ("--set", "limits.turns=9", "--set", "memory.backend=off")
    done = cli("resume", first.session, *changes, "--json")
    assert "marker-0" in server.stored and "marker-1" not in server.stored
    assert not MEMORY_TOOLS & set(first.requests[-1].tools)
    assert (done.json["memory"]["backend"], done.json["memory"]["unsentRetains"]) == ("off", 0)


def test_a_session_that_is_not_running_cannot_be_switched(run, cli):
    session = run([say("Done.")]).session

    refused = cli("memory", "use", "local", "--session", session)
    assert refused.code == 2 and f"resume {session} --set memory.backend=local" in refused.err
    assert cli("memory", "use", "local", "--session", "unknown").code == 2
