import signal

import pytest
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter
from prefect.states import AwaitingRetry, Cancelling, Crashed

from nightloom.fleet.record import run_result
from nightloom.scripted import bash, call, say
from nightloom.store import open_store
from tests.support.repos import make_repo
from tests.support.runs import finish, wait_for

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
    wait_for(lambda: (alone.home / "worker.log").read_text().count("Cancelled flow run") == 3, 120)
    client.set_flow_run_state(fleet.id, AwaitingRetry())
    wait_for(lambda: alone.running(*NAP), PATIENCE)[0].kill()
    assert state_of(client, fleet, lambda state: state.is_final()).name == "Unverified"
    after = run_result(open_store(), run)
    assert [each.session for each in after.sessions[:2]] == [e.session for e in before.sessions[:2]]
    assert len(provider.requests) == 9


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
