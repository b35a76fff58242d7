"""The context engine in whole runs: real flows, tools and files."""

import re

import pytest
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter

from nightloom.agent import compaction
from nightloom.errors import StoreError
from nightloom.scripted import Step, bash, call, say
from nightloom.session.entries.context import Compaction, Fold
from nightloom.session.entries.conversation import Aside, ToolResult
from tests.support.bench import enforcing, model, source_text
from tests.support.dashboard import flow_runs_of
from tests.support.repos import commit_files
from tests.support.runs import wait_for

SUMMARISING = {"strategy": "context-full"}


@pytest.fixture
def run_in(run, play, repo):
    commit_files(repo, {f"m{number}.py": source_text(1200, number) for number in range(20)})

    def start(models, script, aside="A summary.", **settings):
        provider = play(script, models=enforcing(models), aside=aside)
        return run(provider, model=next(iter(models)), models=models, **settings)

    return start


def reading(count):
    return [*(bash(f"cat m{number}.py") for number in range(count)), say("Done.")]


def summarise_states(session):
    runs = FlowRunFilter(id={"any_": [run.id for run in flow_runs_of(session)]})
    with get_client(sync_client=True) as client:
        tasks = client.read_task_runs(flow_run_filter=runs)
    return sorted(task.state_name for task in tasks if task.name.endswith("summarise"))


def test_oversized_instructions_are_named_before_any_request(run_in, repo):
    commit_files(repo, {"AGENTS.md": source_text(7500)})
    done = run_in({"anthropic/a": model(8000)}, reading(1))
    assert (done.outcome, done.requests) == ("limit", [])
    assert "AGENTS.md is the largest part" in done.json["message"]


def test_oversized_instructions_promote_when_there_is_a_target(run_in, repo):
    commit_files(repo, {"AGENTS.md": source_text(7500)})
    small = model(8000, contextPromotionTarget="openai/b")
    done = run_in({"anthropic/a": small, "openai/b": model(32_000)}, reading(1))
    assert done.json["promotions"] == [{"from": "anthropic/a", "to": "openai/b"}]
    assert {request.model for request in done.requests} == {"b"}


def test_rereading_one_file_after_every_summary_ends_as_stuck(run_in, repo):
    commit_files(repo, {"big.py": source_text(5000)})
    done = run_in({"anthropic/a": model(8000, vision=False)}, [bash("cat big.py")])
    assert done.outcome == "stuck"
    assert 1 <= len(done.json["compactions"]) <= 3


def test_the_task_and_instructions_outlast_useless_summaries(run_in, repo):
    commit_files(repo, {"AGENTS.md": "Always RULE-MARKER.\n"})
    script = [bash("echo 2 > app.py"), *reading(18)]
    settings = {"task": "Do TASK-MARKER.", "compaction": SUMMARISING}
    done = run_in({"anthropic/a": model(9000)}, script, aside="Things.", **settings)
    assert done.outcome == "unverified"
    assert len(done.json["compactions"]) >= 3
    assert done.log.latest(Compaction).files_changed == ("app.py",)
    for request in (request for request in done.requests if not request.is_aside):
        assert "Do TASK-MARKER." in request.text
        assert "Always RULE-MARKER." in request.text


@pytest.mark.services
def test_huge_output_and_a_small_summariser_after_a_promotion(run_in):
    small = model(8000, contextPromotionTarget="anthropic/b")
    models = {"anthropic/a": small, "anthropic/b": model(64_000), "openai/smol": model(8000)}
    huge = bash("seq 300000", reasoning="Let me think. " * 2000)
    wide = [bash(f"cat m{number}.py m1?.py") for number in range(8)]
    settings = {"modelRoles": {"smol": "openai/smol"}, "compaction": SUMMARISING}
    done = run_in(models, [huge, *wide, say("Done.")], **settings)
    assert done.outcome == "no-change"
    assert done.json["promotions"]
    assert done.json["compactions"]
    assert {request.model for request in done.requests if request.is_aside} == {"smol"}
    assert not done.provider.rejections


@pytest.mark.services
def test_bad_summaries_are_billed_and_refused_and_output_is_folded_instead(run_in):
    bad = [say(" \n"), Step(reasoning="Hm."), bash("touch ran"), say("Cut o", stop="length")]
    done = run_in({"anthropic/a": model(12_000)}, reading(15), aside=bad, compaction=SUMMARISING)
    asides = done.log.every(Aside)
    assert done.outcome == "no-change"
    assert len(asides) == sum(request.is_aside for request in done.requests) >= 4
    assert all(aside.text is None and aside.cost_usd > 0 for aside in asides)
    assert done.log.every(Fold)
    assert not done.json["compactions"]


def test_output_is_folded_when_the_retries_for_a_summary_run_out(run_in):
    settings = {"compaction": SUMMARISING, "retry": {"attempts": 1}}
    done = run_in({"anthropic/a": model(8000)}, reading(5), [say("C", stop="length")], **settings)
    assert done.outcome == "no-change"
    assert "no summary" in done.log.latest(Fold).reason


@pytest.mark.services
def test_a_summary_is_retried_and_not_paid_for_again_after_a_crash(run_in, cli, monkeypatch):
    def fail(*_):
        raise StoreError("The store went away.")

    with monkeypatch.context() as patched:
        patched.setattr(compaction, "_helpful", fail)
        aside = [say("A summary.", faults=[529])]
        done = run_in({"anthropic/a": model(12_000)}, reading(8), aside, compaction=SUMMARISING)
    assert done.outcome == "error"
    resumed = cli("resume", done.session, "--json")
    assert resumed.outcome == "no-change"
    assert len(resumed.json["compactions"]) == len(resumed.log.every(Aside)) == 1
    wait_for(lambda: summarise_states(done.session) == ["Cached", "Completed"])


@pytest.mark.services
def test_the_model_fetches_back_exactly_what_was_compacted(run_in):
    def script(request):
        if request.step < 10:
            return bash(f"cat m{request.step}.py; echo END-{request.step}.")
        if request.step == 10:
            return call("history", query="END-0.")
        if request.step == 11:
            return call("history", id=int(re.search(r"id=(\d+)", request.last_result)[1]))
        return say("Done.")

    done = run_in({"anthropic/a": model(12_000)}, script, compaction=SUMMARISING)
    first = done.log.every(ToolResult)[0]
    assert done.log.latest(Compaction).first_kept > first.id
    assert done.requests[-1].last_result == first.text


@pytest.mark.services
@pytest.mark.parametrize(
    ("vision", "method", "downgraded_from"),
    [(True, "snapcompact", None), (False, "context-full", "snapcompact")],
)
def test_compacting_by_hand_keeps_the_outcome(run_in, cli, vision, method, downgraded_from):
    models = {"anthropic/a": model(64_000, vision=vision)}
    done = run_in(models, reading(12), compaction={"keepRecentTokens": 2000})
    before = done.requests[-1].tokens
    made = cli("compact", done.session, "--json").json
    assert (made["method"], made["downgradedFrom"]) == (method, downgraded_from)
    assert cli("show", done.session, "--view", "context", "--json").json[0]["type"] == "compaction"
    assert cli("resume", done.session, "--json").outcome == "no-change"
    assert "Nothing to compact" in cli("compact", done.session).out
    cli("resume", done.session, "--say", "Once more.")
    assert done.requests[-1].tokens < 0.7 * before
    assert not done.provider.rejections


@pytest.mark.services
def test_a_failed_compaction_by_hand_says_why_and_changes_nothing(run_in, cli):
    cut_off, keep = [say("Cut o", stop="length")], {"keepRecentTokens": 100}
    done = run_in({"anthropic/a": model(64_000)}, reading(2), cut_off, compaction=keep)
    failed = cli("compact", done.session, "--strategy", "handoff")
    assert failed.code == 4
    assert "cut off" in failed.err
    assert "Traceback" not in failed.err
    assert not done.log.every(Compaction)
    assert cli("compact", "nothing-like-it").code == 2
