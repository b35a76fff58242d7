import base64
import re
import threading

import pytest
from prefect import flow, get_client, tags
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, LogFilter
from prefect.exceptions import FailedRun

from nightloom.agent import model_call
from nightloom.fleet.record import run_result
from nightloom.flows.session import session_flow
from nightloom.outcomes import Outcome
from nightloom.scripted import bash, say
from nightloom.store import open_store
from nightloom.tasks import dashboard, events
from tests.reports import stored
from tests.support.dashboard import flow_run_of, task_runs_of
from tests.support.runs import wait_for

FIX, DONE = bash("echo 'RATE = 2' > app.py"), say("Done.")


@pytest.fixture
def emitted(monkeypatch):
    """The embedded server keeps no events, so they are caught on their way to it."""
    sent, emit = [], events.emit_event
    monkeypatch.setattr(events, "emit_event", lambda *a, **k: sent.append(emit(*a, **k)))
    return sent


def artifacts_of(run_id):
    with get_client(sync_client=True) as client:
        found = client.read_artifacts(flow_run_filter=FlowRunFilter(id={"any_": [run_id]}))
    return {artifact.type: artifact for artifact in found}


def lines_of(session):
    """What its tasks logged."""
    of_run = LogFilter(flow_run_id={"any_": [flow_run_of(session).id]})

    def whole():
        with get_client(sync_client=True) as client:
            logs = client.read_logs(of_run)
        return any(not log.task_run_id and "Finished in" in log.message for log in logs) and logs

    return [log.message for log in wait_for(whole) if log.task_run_id]


def test_a_run_is_named_and_tagged_and_its_tasks_log_one_line_a_step(run):
    with tags("mine"):
        done = run([bash("echo 'RATE = 2' > app.py", faults=[500]), DONE], name="rates")
    flow_run = flow_run_of(done.session)
    assert flow_run.name == "rates · billing"
    assert set(flow_run.tags) == {"mine", "job:rates", "repo:billing"}
    assert not any(task.tags for task in task_runs_of(done.session, count=7))
    retry, *steps = lines_of(done.session)
    assert "trying again" in retry
    assert steps == ["turn 1 · bash · echo 'RATE = 2' > app.py", "turn 2 · Done."]


def test_only_an_unexpected_failure_has_a_traceback_and_it_is_masked(run, monkeypatch):
    refused = run([say("No.", faults=[400])])
    monkeypatch.setenv("DEPLOY_TOKEN", secret := "marker-5f1c9a7e2b3d4c6a")

    def fault(*_):
        raise KeyError(secret)

    monkeypatch.setattr(model_call, "build_request", fault)
    broken = run([DONE])
    assert lines_of(refused.session) == [refused.json["message"]]
    [line] = lines_of(broken.session)
    assert "Traceback" in line and secret not in line


def test_calling_the_flow_of_a_failed_session_raises_its_message(run):
    done = run([DONE], verify="false", attempts=1)
    with pytest.raises(FailedRun, match="`false` fails"):
        session_flow(done.session)


def test_the_closing_artifact_and_the_events_tell_the_whole_session(run, outgrowing, emitted):
    provider, settings = outgrowing(FIX)
    done = run(provider, verify="grep -q 2 app.py", **settings)
    shown = wait_for(lambda: len(a := artifacts_of(flow_run_of(done.session).id)) == 2 and a)
    closing, compactions = shown["markdown"].data, len(done.json["compactions"])
    assert "| `grep -q 2 app.py` | failed | passed |" in closing
    assert "+RATE = 2" in closing
    chart = base64.b64decode(re.search(r"base64,(.*)\)", closing)[1]).decode()
    assert chart.count('class="promotion"') == 1
    assert chart.count('class="compaction"') == compactions > 0
    assert [event.event.rpartition(".")[2] for event in emitted] == [
        "promoted",
        *["compacted"] * compactions,
        "finished",
    ]
    assert emitted[-1].payload["costUsd"] == done.json["costUsd"]
    emitted.clear()
    session_flow(done.session)
    assert emitted == []


def test_progress_shows_the_nearest_limit_and_reaching_it_is_an_event(run, monkeypatch, emitted):
    monkeypatch.setattr(dashboard, "FIRST_DRAWING_SECONDS", 0.05)
    monkeypatch.setattr(dashboard, "PROGRESS_SECONDS", 0.05)
    shares, show = [], dashboard._Artifact.show
    monkeypatch.setattr(
        dashboard._Artifact, "show", lambda *given: (shares.append(given[1]), show(*given))
    )
    done = run([bash("sleep 1"), FIX], limits={"turns": 2})
    assert 50 in shares
    wait_for(lambda: artifacts_of(flow_run_of(done.session).id)["progress"].data == 100)
    assert [event.event for event in emitted] == [
        "nightloom.session.limit",
        "nightloom.session.finished",
    ]
    assert emitted[-1].resource["nightloom.exit-code"] == "3"


@pytest.mark.parametrize("hangs", [False, True])
def test_dashboard_calls_that_fail_or_hang_do_not_touch_the_session(run, monkeypatch, hangs):
    released, calls = threading.Event(), []

    def away(*_, **__):
        calls.append(threading.current_thread().name)
        released.wait(200 * hangs)
        raise ConnectionError

    monkeypatch.setattr(dashboard, "LAST_DRAWING_SECONDS", 0.2)
    for name in ("update_flow_run", "create_artifact"):
        monkeypatch.setattr(SyncPrefectClient, name, away)
    try:
        assert run([FIX, DONE]).outcome == "unverified"
    finally:
        released.set()
    assert set(calls) == {"dashboard"}


def test_the_fleets_artifact_is_edited_in_place_and_groups_failures(prefect_api, monkeypatch):
    monkeypatch.setattr(dashboard, "FIRST_DRAWING_SECONDS", 0.05)
    bad = [(Outcome.SETUP_FAILED, f"`uv sync` failed after {n} s") for n in (3, 14)]
    stored.fleet([*bad, (Outcome.VERIFIED, "Fine."), None])
    going = run_result(open_store(), "night")

    @flow
    def fleet():
        run_id = dashboard.current_run()[1].id
        with dashboard.show_fleet() as show:
            show(going)
            early = wait_for(lambda: len(found := artifacts_of(run_id)) == 2 and found)
            show(going.model_copy(update={"unfinished": ()}))
        return run_id, early

    run_id, early = fleet()
    assert early["progress"].data == 75
    assert re.search(r"\| 2 \| setup-failed \| .*uv sync.* \| r0, r1 \|", early["markdown"].data)
    wait_for(lambda: artifacts_of(run_id)["progress"].data == 100)
    last = artifacts_of(run_id)["markdown"]
    assert (last.id, last.key) == (early["markdown"].id, "fleet-rates")
    assert "| r3 | waiting" in early["markdown"].data and "r3" not in last.data
