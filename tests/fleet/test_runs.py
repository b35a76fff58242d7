import signal
from pathlib import Path

import pytest
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.events.worker import EventsWorker
from prefect.states import Cancelling

from nightloom.fleet.record import run_result
from nightloom.scripted import Status, Usage, bash, call, say
from nightloom.session.status import latest_statuses
from nightloom.store import open_store
from tests.support.repos import commit_files, git
from tests.support.runs import MODEL, finish, processes_running, wait_for

EDIT, DONE = call("edit", path="app.py", old="1", new="2"), say("Done.")
CHECK = "grep -q 2 app.py"
NO_CANARY = {"canary": 0}
DEAR = {"models": {MODEL: {"price": {"input": 0, "output": 1000}}}}
THIRTY_CENTS = Usage(uncached=10, output=300)


def outcomes(done):
    return [session["outcome"] for session in done.json["sessions"]]


def flow_run_named(name):
    with get_client(sync_client=True) as client:
        return client.read_flow_runs(flow_run_filter=FlowRunFilter(name={"any_": [name]}))[0]


def test_each_repository_gets_a_session_and_a_bad_one_fails_alone(run, repos, tmp_path):
    web, api = repos("web", "api")
    [tidy] = repos("tidy", **{"app.py": "RATE = 2\n"})
    flags = [f"--repo={repo}" for repo in (tmp_path / "gone", web, tidy, api, f"{web}/")]
    done = run(
        [EDIT, DONE],
        *flags,
        "--session=tonight",
        name="rate",
        neededIf="grep -q 1 app.py",
        verify=CHECK,
        overrides={"api": {"verify": "test -f app.py"}},
    )
    assert outcomes(done) == ["bad-input", "verified", "not-needed", "verified"]
    assert (done.json["run"], done.outcome, done.code) == ("tonight", "bad-input", 2)
    sessions = done.json["sessions"]
    assert [sessions[at]["checks"][0]["command"] for at in (1, 3)] == [CHECK, "test -f app.py"]
    assert done.json["costUsd"] == round(sum(each["costUsd"] for each in sessions), 6) > 0
    assert git(web, "show", "nightloom/rate:app.py") == "RATE = 2"
    assert run_result(open_store(), "tonight").model_dump(mode="json") == done.json

    EventsWorker.drain_all()
    fleet = flow_run_named("tonight")
    assert (fleet.state.name, fleet.state.is_failed()) == ("BadInput", True)
    assert fleet.parameters == {"job": None, "run": "tonight"}
    with get_client(sync_client=True) as client:
        tasks = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [fleet.id]}))
    assert len(tasks) == 3, "one for each subflow, and none for their turns"


def test_failed_canaries_halt_the_rest_and_a_retry_takes_only_the_failed(run, cli, repos):
    good, *bad = repos("good", ok="") + repos("a", "b", "c")
    settings = {"verify": "test -f ok", "attempts": 1, "rollout": {"canary": 2}}
    done = run([EDIT, DONE], repos=[*bad, good], diff={"allow": "ok"}, **settings)
    assert outcomes(done) == ["checks-failed", "checks-failed", "blocked", "blocked"]
    assert (done.outcome, done.code, len(done.requests)) == ("checks-failed", 1, 4)
    assert done.json["sessions"][3]["session"] is None
    assert done.json["sessions"][3]["message"].startswith("Not started. The run halted")

    commit_files(Path(bad[0]), {"ok": ""})
    again = cli("retry", done.json["run"], "--json")
    assert outcomes(again) == ["verified", "checks-failed", "checks-failed", "verified"]
    assert again.json["costUsd"] > sum(each["costUsd"] for each in again.json["sessions"])
    asked = len(done.requests)
    last = cli("retry", done.json["run"], "--set", f"verify={CHECK}", "--json")
    assert (last.outcome, last.code, len(done.requests)) == ("verified", 0, asked + 4)


@pytest.mark.services
def test_a_shared_budget_holds_over_parallel_sessions_and_retries(run, cli, repos):
    script = [*(bash(f"echo {n} >> log", usage=THIRTY_CENTS) for n in range(2)), DONE]
    names = [f"r{number}" for number in range(10)]
    rollout = {"parallel": 4, "canary": 0}
    done = run(script, repos=repos(*names), limits={"fleetUsd": 2}, rollout=rollout, **DEAR)
    assert (done.outcome, done.code) == ("limit", 3)
    assert 2 <= done.json["costUsd"] < 2 + 4 * 0.3
    last = done.json["sessions"][-1]
    assert last["session"] is None and "Not started. The run's limit of 2" in last["message"]

    asked = len(done.requests)
    assert cli("retry", done.json["run"], "--json").outcome == "limit"
    cut_short = next(each for each in done.json["sessions"] if each["outcome"] == "limit")
    assert cli("resume", cut_short["session"], "--json").outcome == "limit"
    assert len(done.requests) == asked

    raised = cli("retry", done.json["run"], "--set", "limits.fleetUsd=20", "--json")
    assert (set(outcomes(raised)), len(done.requests)) == ({"unverified"}, 30)


def test_what_would_fail_everywhere_is_refused_once(run, cli, repos):
    two = repos("a", "b")
    for flags, settings, words in [
        (["--in-place"], {}, "--in-place"),
        (["--session=no/good"], {}, "cannot name a run"),
        ([], {"task": []}, "no task"),
        ([], {"overrides": {"c": {"attempts": 1}}}, "matches no repository"),
        ([], {"overrides": {"a": {"verfy": "true"}}}, "did you mean `verify`"),
        ([], {"overrides": {"a": {"limits": {"fleetUsd": 9}}}}, "the whole run's"),
        ([], {"overrides": {"a": {"hindsight": {"apiToken": "marker-1234"}}}}, "secret"),
    ]:
        done = run([DONE], *flags, repos=two, **settings)
        assert (done.code, done.requests) == (2, []) and words in done.err
    assert [cli(command, "nowhere").code for command in ("retry", "publish", "stop")] == [2] * 3
    assert open_store().scan("runs") == []


def test_naming_a_run_again_resumes_it_with_its_attachments(run, repos, tmp_path, cli, play):
    (log := tmp_path / "ci.log").write_text("the needle")
    provider, two = play([EDIT, DONE]), repos("a", "b")
    settings = {"repos": two, "attach": str(log), "rollout": NO_CANARY}
    assert run(provider, "--session=n", limits={"turns": 1}, **settings).outcome == "limit"
    assert run(provider, "--session=n", task="Another.", **settings).code == 2
    done = run(provider, "--session=n", limits={"turns": 5}, **settings)
    assert (outcomes(done), len(provider.requests)) == (["unverified"] * 2, 4)
    assert all("the needle" in str(request.body) for request in provider.requests)

    assert cli("gc").out.startswith("Deleted 0")
    assert "n\n" in cli("gc", "--days=0").out
    assert open_store().scan("runs") == []


def test_plan_calls_no_model_and_keeps_nothing(cli, play, job_file, repos, tmp_path):
    provider = play([DONE])
    listed = [*repos("web"), *repos("tidy", **{"app.py": ""}), str(tmp_path / "gone")]
    job = job_file(
        repos=listed,
        neededIf="grep -q 1 app.py",
        setup="exit 1",
        overrides={"web": {"limits": {"usd": 3}}},
    )
    done = cli("plan", "--job", job, "--json")
    assert [each["outcome"] for each in done.json["repos"]] == [None, "not-needed", "bad-input"]
    assert (done.json["mostUsd"], done.code, provider.requests) == (3, 2, [])
    assert latest_statuses(open_store()) == []


def test_throttling_is_passed_on_through_the_store(run, repos):
    throttled = Status(429, headers={"retry-after": "1"})
    done = run([say("Done.", faults=[throttled])], "--session=t", repos=repos("a", "b"))
    assert done.outcome == "no-change"
    assert float(open_store().read("runs/t/throttle")) > 0


def start_two_of_three(spawn, play, job_file, repos):
    provider = play([EDIT, bash("sleep 71.5"), DONE])
    job = job_file(repos=repos("a", "b", "c"), verify=CHECK, rollout={"parallel": 2})
    child = spawn("run", "--job", job, "--session", name := job.parent.name[-30:], "--json")
    wait_for(lambda: len(processes_running("sleep", "71.5")) == 2, 120)
    return child, provider, name


def resume_all(cli, play, name):
    provider = play([EDIT, bash("true"), DONE])
    assert outcomes(cli("retry", name, "--json")) == ["verified"] * 3
    assert len(provider.requests) == 1 + 1 + 3


@pytest.mark.services
def test_cancelling_the_parent_stops_all(prefect_api, spawn, play, job_file, repos, cli):
    child, provider, name = start_two_of_three(spawn, play, job_file, repos)
    with get_client(sync_client=True) as client:
        client.set_flow_run_state(flow_run_named(name).id, Cancelling())
    done = finish(child)
    assert (done.code, outcomes(done), len(provider.requests)) == (130, ["cancelled"] * 3, 4)
    assert not processes_running("sleep", "71.5")
    assert flow_run_named(name).state.is_cancelled()
    resume_all(cli, play, name)


def test_stop_stops_all(prefect_api, spawn, play, job_file, repos, cli):
    child, _, name = start_two_of_three(spawn, play, job_file, repos)
    assert "3 unfinished" in cli("stop", name).err
    assert (finish(child).code, processes_running("sleep", "71.5")) == (130, [])
    assert "ended already" in cli("stop", name).err
    resume_all(cli, play, name)


@pytest.mark.services
def test_a_killed_run_is_taken_up_and_a_live_one_is_not(
    prefect_api, spawn, play, job_file, repos, cli, monkeypatch
):
    child, _, name = start_two_of_three(spawn, play, job_file, repos)
    assert "still going" in cli("retry", name).err
    child.send_signal(signal.SIGKILL)
    child.wait()
    assert len(run_result(open_store(), name).unfinished) == 3
    cli("stop", name)
    monkeypatch.setattr("nightloom.fleet.rounds.BEAT_SECONDS", 0)
    resume_all(cli, play, name)
