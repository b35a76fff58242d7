"""Prefect shows the work, and never changes it."""

import os
import signal
import sqlite3

import httpx
import psutil
import pytest
from prefect.settings import temporary_settings

from nightloom.agent.beginning import begin_session
from nightloom.config.loading import load_job
from nightloom.flows.session import session_flow
from nightloom.scripted import bash, call, say
from nightloom.store import open_store
from tests.support.repos import make_repo
from tests.support.runs import finish

SCRIPT = [bash("cat app.py"), bash("echo x >> app.py"), bash("cat app.py"), say("Done.")]


@pytest.mark.parametrize("persist", [True, False])
def test_prefect_s_caching_replays_nothing(run, play, tmp_path, caplog, persist):
    provider, other = play(SCRIPT), make_repo(tmp_path / "other", {"app.py": "other\n"})
    with temporary_settings({"results.persist_by_default": persist}):
        run(provider)
        run(provider, repos=[str(other)])
    seen = [request.last_result.split() for request in provider.requests[1::2]]
    assert seen == [["RATE", "=", "1"], ["RATE", "=", "1", "x"], ["other"], ["other", "x"]]
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []


def test_a_flow_retry_repeats_no_finished_step(prefect_api, play, job_file, cli):
    provider = play([*SCRIPT[:3], say("Done.", faults=[500] * 4)])
    log = begin_session(open_store(), load_job(job_file()))
    state = session_flow.with_options(retries=1)(log.session, return_state=True)
    assert state.name == "Unverified"
    assert [request.step for request in provider.requests] == [0, 1, 2, 3, 3, 3, 3, 3]
    assert cli("diff", log.session).out.count("+x") == 1


def test_four_runs_at_once_with_no_server_are_all_recorded(play, job_file, spawn, home):
    play(SCRIPT)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_API")}
    children = [spawn("run", "--job", job_file(), "--json", env=environment) for _ in range(4)]
    for done in map(finish, children):
        assert (done.code, done.outcome, "Traceback" in done.err) == (0, "unverified", False)

    (database,) = home.rglob("*.db")
    query = "select count(*) from task_run where state_type = 'COMPLETED' and name like 'turn %'"
    assert sqlite3.connect(database).execute(query).fetchone() == (4 * 11,)
    survivors = psutil.process_iter(["environ"])
    assert [
        p
        for p in survivors
        if p.pid != os.getpid() and (p.info["environ"] or {}).get("NIGHTLOOM_HOME") == str(home)
    ] == []


@pytest.mark.parametrize("command", ["list", "show", "diff"])
def test_looking_at_sessions_needs_no_prefect(run, spawn, command):
    arguments = [command] if command == "list" else [command, "seen"]
    run([call("write", path="seen.txt", content="x\n"), say("Done.")], "--session", "seen")
    done = finish(spawn(*arguments, program=("-X", "importtime", "-m", "nightloom")))
    assert (done.code, "seen" in done.out) == (0, True)
    assert not {"prefect", "boto3"} & {line.split()[-1] for line in done.err.splitlines()}


@pytest.mark.parametrize(
    ("state", "code", "outcome"), [("RUNNING", 130, "cancelled"), ("COMPLETED", 0, "no-change")]
)
def test_sigterm_while_prefect_sets_a_state_still_gives_a_result(
    run, monkeypatch, state, code, outcome
):
    def send(transport, request, real=httpx.HTTPTransport.handle_request):
        if request.url.path.endswith("set_state") and f'"{state}"'.encode() in request.content:
            signal.raise_signal(signal.SIGTERM)
        return real(transport, request)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", send)
    done = run([say("Done.")])
    assert (done.code, done.outcome, done.log.entries[-1].type) == (code, outcome, "end")
