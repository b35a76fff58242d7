import signal

import pytest
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter
from prefect.states import AwaitingRetry, Cancelling, Crashed

from nightloom.fleet.record import run_result
from nightloom.scripted import Usage, bash, call, say
from nightloom.store import open_store
from tests.support.repos import commit_files, git, make_repo
from tests.support.runs import MODEL, finish, wait_for

pytestmark = [pytest.mark.services, pytest.mark.timeout(900)]

EDIT, DONE, NAP = call("edit", path="app.py", old="1", new="2"), say("Done."), ("sleep", "601")
SLOW = [EDIT, bash(" ".join(NAP)), DONE]
CHECK = "grep -q 2 app.py"
PATIENCE = 400


def runs_of(client, flow, name):
    flows, deployments = FlowFilter(name={"any_": [flow]}), DeploymentFilter(name={"any_": [name]})
    return client.read_flow_runs(flow_filter=flows, deployment_filter=deployments)


def state_of(client, flow_run, test):
    def reached():
        state = client.read_flow_run(flow_run.id).state
        return test(state) and state

    return wait_for(reached, PATIENCE)


def local_repos(folder, count):
    return [str(make_repo(folder / f"r{n}", {"app.py": "RATE = 1\n"})) for n in range(count)]


def test_deploying_is_safe_to_repeat_and_stores_no_secret(client, name, cli, job_file, tmp_path):
    (log := tmp_path / "ci.log").write_text("a long log\n" * 500_000)
    settings = {"name": name, "attach": str(log), "hindsight": {"apiToken": "marker-abc-123"}}
    job = job_file(schedule={"cron": "0 1 * * *", "timezone": "Europe/Berlin"}, **settings)
    assert cli("deploy", "--job", job, "--pool", name).code == 0
    first = client.read_deployment_by_name(f"nightloom-fleet/{name}")
    client.update_deployment_schedule(first.id, first.schedules[0].id, active=False)
    assert "paused" in cli("deploy", "--job", job, "--pool", name).out

    again = client.read_deployment_by_name(f"nightloom-fleet/{name}")
    assert (again.id, again.parameters) == (first.id, {"job": name})
    assert [(each.schedule.cron, each.active) for each in again.schedules] == [("0 1 * * *", False)]
    assert len([each for each in client.read_automations() if "nightloom" in each.name]) == 3
    stored = open_store().read(f"jobs/{name}/job.json").decode()
    assert "marker-abc-123" not in again.model_dump_json() + stored

    started = [cli("trigger", "--job", job, "--key", key, "--json").json for key in "aab"]
    assert started[0] == started[1] != started[2]


def test_an_evicted_session_is_resumed_and_its_outcome_stands(
    client, name, cli, job_file, play, worker, spawn
):
    provider, job = play(SLOW), job_file(name=name, verify=CHECK)
    cli("deploy", "--job", job, "--pool", name)
    alone, waiting = worker(), spawn("trigger", "--job", job, "--wait", "--json")
    [nap] = wait_for(lambda: alone.running(*NAP), PATIENCE)
    engine = next(each for each in nap.parents() if "prefect" in " ".join(each.cmdline()))
    engine.send_signal(signal.SIGTERM)

    done = finish(waiting, PATIENCE)
    assert (done.code, done.outcome, len(provider.requests)) == (0, "verified", 3)
    [session] = runs_of(client, "nightloom-session", name)
    assert (session.state.name, session.run_count) == ("Verified", 2)
    assert "Crashed" in [state.name for state in client.read_flow_run_states(session.id)]

    client.set_flow_run_state(session.id, Crashed())
    assert client.read_flow_run(session.id).state.name == "Verified"
    client.set_flow_run_state(session.id, AwaitingRetry())
    assert state_of(client, session, lambda state: state.is_final()).name == "Verified"
    assert len(provider.requests) == 3


def test_cancelling_the_parent_stops_all_and_its_retry_resumes_them(
    client, name, cli, job_file, play, worker, tmp_path
):
    provider = play(SLOW)
    job = job_file(name=name, repos=local_repos(tmp_path, 3), rollout={"parallel": 2})
    cli("deploy", "--job", job, "--pool", name)
    alone, run = worker(), cli("trigger", "--job", job, "--json").json["run"]
    wait_for(lambda: len(alone.running(*NAP)) == 2, PATIENCE)
    [fleet] = runs_of(client, "nightloom-fleet", name)
    client.set_flow_run_state(fleet.id, Cancelling())
    wait_for(lambda: not alone.running(*NAP), 60)
    for each in (fleet, *runs_of(client, "nightloom-session", name)):
        assert state_of(client, each, lambda state: state.is_final()).is_cancelled()
    wait_for(lambda: not run_result(open_store(), run).unfinished)
    before = run_result(open_store(), run)
    assert ([each.outcome for each in before.sessions], len(provider.requests)) == (
        ["cancelled"] * 3,
        4,
    )

    # Until the worker has finished cancelling, it would cancel the new attempt too.
    wait_for(lambda: alone.log.count("Cancelled flow run") == 3, 120)
    client.set_flow_run_state(fleet.id, AwaitingRetry())
    wait_for(lambda: alone.running(*NAP), PATIENCE)[0].kill()
    assert state_of(client, fleet, lambda state: state.is_final()).name == "Unverified"
    after = run_result(open_store(), run)
    assert [each.session for each in after.sessions[:2]] == [e.session for e in before.sessions[:2]]
    assert len(provider.requests) == 9


def test_a_fleet_that_crashes_finds_its_running_sessions_again(
    client, name, cli, job_file, play, worker, spawn, tmp_path
):
    provider = play(SLOW)
    job = job_file(name=name, repos=local_repos(tmp_path, 2), rollout={"parallel": 1})
    cli("deploy", "--job", job, "--pool", name)
    alone, waiting = worker(), spawn("trigger", "--job", job, "--wait", "--json")
    [nap] = wait_for(lambda: alone.running(*NAP), PATIENCE)
    [fleet] = runs_of(client, "nightloom-fleet", name)
    for process in alone.process.children(recursive=True):
        if process not in nap.parents() and "prefect" in " ".join(process.cmdline()):
            process.kill()
    wait_for(lambda: client.read_flow_run(fleet.id).run_count > 1, PATIENCE)
    nap.kill()
    wait_for(lambda: set(alone.running(*NAP)) - {nap}, PATIENCE).pop().kill()
    assert (finish(waiting, PATIENCE).outcome, len(provider.requests)) == ("unverified", 6)
    assert [run.run_count for run in runs_of(client, "nightloom-session", name)] == [1, 1]


def test_a_run_that_keeps_crashing_is_resumed_three_times(
    client, name, cli, job_file, play, worker, spawn
):
    play([bash(f"{' '.join(NAP)}; echo {number}") for number in range(9)])
    cli("deploy", "--job", job := job_file(name=name), "--pool", name)
    alone, waiting = worker(), spawn("trigger", "--job", job, "--wait", "--json")
    for _ in range(4):
        [nap] = wait_for(lambda: alone.running(*NAP), PATIENCE)
        next(each for each in nap.parents() if "prefect" in " ".join(each.cmdline())).terminate()
        wait_for(lambda: not alone.running(*NAP))
    done = finish(waiting, PATIENCE)
    [session] = runs_of(client, "nightloom-session", name)
    assert (done.code, session.run_count, session.state.name) == (4, 4, "Crashed")
    assert "crashed" in done.json["sessions"][0]["message"]


def test_the_budget_holds_across_processes_and_stop_reaches_the_workers(
    client, name, cli, job_file, play, worker, s3_store, tmp_path, spawn
):
    dear = [bash(f"echo {n} >> log", usage=Usage(uncached=1, output=300)) for n in range(5)]
    provider = play([*dear, bash(" ".join(NAP))])
    job = job_file(
        name=name,
        repos=local_repos(tmp_path, 3),
        rollout={"parallel": 2},
        limits={"fleetUsd": 1},
        models={MODEL: {"price": {"input": 0, "output": 1000}}},
    )
    cli("deploy", "--job", job, "--pool", name)
    alone, done = worker(), cli("trigger", "--job", job, "--wait", "--json")
    assert (done.code, done.json["sessions"][2]["session"]) == (3, None)
    assert len(provider.requests) in (4, 5), "four calls reach $1, and one more may be in flight"

    waiting = spawn("retry", done.json["run"], "--set", "limits.fleetUsd=50", "--json")
    wait_for(lambda: len(alone.running(*NAP)) == 2, PATIENCE)
    cli("stop", done.json["run"])
    assert (finish(waiting, PATIENCE).code, alone.running(*NAP)) == (130, [])


def pulls_of(forge, url):
    path = url.removeprefix(forge.url).removesuffix(".git")
    return forge.api("GET", f"/repos{path}/pulls?state=all")


def test_a_scheduled_fleet_outlives_a_worker_and_opens_one_pull_request_each(
    client, name, cli, job_file, play, worker, forge, s3_store, repo
):
    provider = play(SLOW)
    urls = [forge.create_repository(source=repo, private=True) for _ in range(3)]
    settings = {"repos": urls, "verify": CHECK, "publish": {"pullRequest": True}}
    job = job_file(name=name, schedule={"cron": "* * * * *"}, **settings)
    assert cli("deploy", "--job", job, "--pool", name).code == 0

    # The survivor takes the fleet's run, and is held up while the other takes the sessions.
    survivor = worker()
    wait_for(lambda: "submitted to infrastructure" in survivor.log, PATIENCE)
    survivor.process.suspend()
    doomed = worker()
    wait_for(lambda: len(doomed.running(*NAP)) == 3, PATIENCE)
    [first] = [run for run in runs_of(client, "nightloom-fleet", name) if run.state.is_running()]
    doomed.kill()
    survivor.process.resume()

    assert state_of(client, first, lambda state: state.is_completed()).name == "Verified"
    sessions = run_result(open_store(), first.name).sessions
    assert [(each.outcome, each.turns) for each in sessions] == [("verified", 3)] * 3
    of_first = [run for run in runs_of(client, "nightloom-session", name) if run.run_count == 2]
    assert {run.parameters["session"] for run in of_first} == {each.session for each in sessions}
    wait_for(lambda: survivor.log.count("Finished in state Verified") == 4)

    def next_night():
        return [
            r for r in runs_of(client, "nightloom-fleet", name) if r.state.name == "AlreadyOpen"
        ]

    wait_for(next_night, PATIENCE)
    assert cli("deploy", "--job", job_file(name=name, **settings), "--pool", name).code == 0
    assert [len(pulls_of(forge, url)) for url in urls] == [1, 1, 1]
    assert len(provider.requests) == 9
    for run in client.read_flow_runs():
        assert forge.token not in run.model_dump_json() and len(str(run.parameters)) < 1000


def test_reviewed_patches_are_published_by_the_workers(
    client, name, cli, job_file, play, worker, forge, repo, monkeypatch
):
    provider, url = play([EDIT, DONE]), forge.create_repository(source=repo, private=True)
    cli("deploy", "--job", job := job_file(name=name, repos=url, verify=CHECK), "--pool", name)
    worker()
    monkeypatch.delenv("GITEA_TOKEN")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    done = cli("trigger", "--job", job, "--wait", "--json")
    assert (done.outcome, pulls_of(forge, url)) == ("verified", [])
    published = cli("publish", done.json["run"], "--json")
    [pull] = pulls_of(forge, url)
    assert published.json["sessions"][0]["pullRequest"] == pull["html_url"]
    assert len(provider.requests) == 2


def test_a_failure_delivered_twice_is_fixed_once(
    client, name, cli, job_file, play, worker, forge, repo, tmp_path
):
    commit_files(repo, {".nightloom/fix.yml": f"verify: {CHECK}\n"})
    git(repo, "checkout", "-qb", "feature")
    red = commit_files(repo, {"new.txt": "New\n"})
    url = forge.create_repository(source=repo, private=True)
    pull = {"head": "feature", "base": "main", "title": "Mine"}
    path = f"/repos{url.removeprefix(forge.url).removesuffix('.git')}"
    wait_for(lambda: len(forge.api("GET", f"{path}/branches") or []) == 2)
    forge.api("POST", f"{path}/pulls", pull)
    (log := tmp_path / "ci.log").write_text("a long log\n" * 500_000 + "the needle\n")
    provider, job = play([EDIT, DONE]), job_file(name=name, task=[], repos=[], fix={})
    assert cli("deploy", "--job", job, "--pool", name).code == 0
    worker()
    flags = ["--job", job, "--repo", url, "--commit", red, "--attach", log, "--json"]
    started, done = cli("trigger", *flags), cli("trigger", *flags, "--wait")
    assert (done.outcome, done.session) == ("verified", started.json["session"]), done.err
    [flow_run] = runs_of(client, "nightloom-ci-fix", name)
    assert len(str(flow_run.parameters)) < 1000
    assert len(provider.requests) == 2 and "the needle" in str(provider.requests[0].body)
