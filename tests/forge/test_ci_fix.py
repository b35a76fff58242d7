import json
import subprocess
from pathlib import Path

import pytest

from nightloom.agent.checks import judge
from nightloom.agent.tool_call import answer_next_call
from nightloom.config.loading import load_job
from nightloom.fleet.jobs import save_deployed_job
from nightloom.flows.ci_fix import ci_fix_flow
from nightloom.forge.uploads import upload
from nightloom.publishing.tally import MARK
from nightloom.scripted import bash, call, say
from nightloom.store import open_store
from tests.support.forges import PERSON
from tests.support.runs import MODEL

EXAMPLES = Path(__file__).parents[2] / "deployments/ci"
GITEA = pytest.param("gitea", marks=pytest.mark.services)
JOB = "verify: grep -q 2 app.py\nfix: {perPullRequest: 2}\n"
MEND = [bash("echo 'RATE = 2' > app.py"), say("Mended.")]


@pytest.fixture
def red(forge, url, person_pushes):
    """The head of a pull request that fails, and that brings a job and instructions of its own."""
    person_pushes("main", {".nightloom/fix.yml": JOB, "AGENTS.md": "Reviewed advice."})
    own = {".nightloom/fix.yml": "verify: 'true'\n", "AGENTS.md": "Unreviewed advice."}
    head = person_pushes("feature", own | {"app.py": "RATE = 3\n"})
    forge.propose(url, "feature")
    return head


@pytest.fixture
def fix(prefect_api, cli, play, url, tmp_path_factory, monkeypatch):
    """Each call is a new runner, with a store of its own, unless it is told otherwise."""

    def deliver(commit, script, *flags, same_store=False):
        if not same_store:
            monkeypatch.setenv("NIGHTLOOM_STORE", str(tmp_path_factory.mktemp("store")))
        provider = play(script)
        done = cli("fix", "--repo", url, "--commit", commit, "--model", MODEL, "--json", *flags)
        done.provider = provider
        return done

    return deliver


@pytest.mark.parametrize("forge", ["gitlab", GITEA], indirect=True)
def test_a_red_pull_request_is_mended_once_by_the_base_branchs_job(
    forge, url, red, fix, tip, tmp_path, monkeypatch
):
    (log := tmp_path / "ci.log").write_text(
        "ok\n" * 9000 + f"needle: rate is wrong {forge.token}\n" + "ok\n" * 9000
    )
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary.md"))
    done = fix(red[:8], [call("history", query="needle"), *MEND], "--attach", log)
    assert (done.outcome, done.json["branch"]) == ("verified", "feature"), done.err
    seen = done.requests[-1].text
    assert "Reviewed advice" in seen and "Unreviewed advice" not in seen
    assert "rate is wrong" in seen and forge.token not in seen
    assert "| failed | passed |" in summary.read_text()
    mended = tip("feature")
    again, elsewhere = fix(red, [], same_store=True), fix(red, [])
    assert (again.session, again.outcome) == (done.session, "verified")
    assert elsewhere.outcome == "superseded" and tip("feature") == mended != red
    [comment] = forge.comments(url, 1)
    assert "attempt 1 of 2" in comment and "**verified**" in comment


def test_work_is_dropped_when_the_author_pushes_meanwhile(
    forge, url, red, fix, tip, person_pushes, monkeypatch
):
    theirs = []

    def author_first(session):
        theirs.append(person_pushes("feature", {"more.txt": "Mine\n"}))
        return judge(session)

    monkeypatch.setattr("nightloom.tasks.checkout.judge", author_first)
    done = fix(red, MEND)
    assert (done.outcome, done.code, forge.pushes) == ("superseded", 0, 0)
    assert [tip("feature")] == theirs and "**superseded**" in forge.comments(url, 1)[0]


@pytest.mark.services
def test_spending_stops_soon_after_the_author_pushes(red, fix, person_pushes, monkeypatch):
    def author_first(session):
        person_pushes("feature", {"more.txt": "Mine\n"})
        return answer_next_call(session)

    monkeypatch.setattr("nightloom.publishing.fix.LOOK_AGAIN_SECONDS", 0)
    monkeypatch.setattr("nightloom.tasks.turn.answer_next_call", author_first)
    done = fix(red, MEND)
    assert (done.outcome, len(done.requests)) == ("superseded", 1)


@pytest.mark.services
def test_runners_that_share_no_store_share_one_comment_and_the_cap(
    forge, url, red, fix, person_pushes
):
    for words in ("Looks fine.", "Does it?", f"{MARK}[] --> quoted"):
        forge._comment("acme/billing", 1, words, author=PERSON)
    give_up = [call("give_up", reason="Needs a decision.")]
    assert fix(red, give_up).outcome == "blocked"
    twice = fix(red, [])
    assert (twice.outcome, twice.session) == ("blocked", None)
    assert fix(person_pushes("feature", {"a": "a"}), give_up).outcome == "blocked"
    for name in "bc":
        capped = fix(person_pushes("feature", {name: name}), [])
        assert (capped.outcome, capped.session) == ("limit", None)
    *theirs, ours = forge.comments(url, 1)
    assert len(theirs) == 3 and theirs[-1].endswith("quoted") and ours.count("has stopped") == 1


def test_a_failure_that_does_not_reproduce_costs_nothing(forge, url, red, fix):
    done = fix(red, [], "--verify", "true")
    assert (done.outcome, done.code, done.requests, forge.pushes) == ("not-reproduced", 0, [], 0)
    assert forge.comments(url, 1)[0].startswith(f"{MARK}[]")


@pytest.mark.parametrize("forge", ["github", "gitlab"], indirect=True)
def test_a_fork_is_left_alone(forge, red, fix):
    forge.pulls[0].is_fork = True
    done = fix(red, [])
    assert (done.outcome, done.session, forge.pulls[0].comments) == ("not-needed", None, [])


def test_bad_input_is_named(red, fix, person_pushes):
    def refusal(commit, *flags):
        done = fix(commit, [], *flags)
        assert done.code == 2
        return done.json["message"]

    assert "not a commit's id" in refusal("main")
    assert "has no commit" in refusal("f" * 40)
    assert "no other.yml on main" in refusal(red, "--set", "fix.file=other.yml")
    person_pushes("main", {".nightloom/fix.yml": "sandbox: {mode: none}\n"})
    assert "sets `sandbox`" in refusal(red)
    person_pushes("main", {".nightloom/fix.yml": "setup: make\n"})
    assert "put `verify`" in refusal(red)


@pytest.mark.services
def test_the_deployed_flow_takes_its_log_from_the_store(prefect_api, url, red, play, tmp_path):
    (file := tmp_path / "job.yml").write_text(json.dumps({"model": MODEL, "repos": url}))
    (log := tmp_path / "the run.log").write_text("needle: rate is wrong\n")
    provider, store = play(MEND), open_store()
    save_deployed_job(store, "fixer", load_job(file))
    for _ in range(2):
        state = ci_fix_flow("fixer", red, logs=[upload(store, log)], return_state=True)
        assert state.name == "Verified", state.message
    assert len(provider.requests) == 2 and "rate is wrong" in provider.requests[0].text


def test_the_example_job_is_valid():
    assert load_job(EXAMPLES / "fix.yml").verify


@pytest.mark.services
def test_the_github_workflows_pass_actionlint(program):
    workflows = sorted(EXAMPLES.glob("github-*.yml"))
    done = subprocess.run([program("actionlint"), *workflows], capture_output=True, text=True)
    assert workflows and done.returncode == 0, done.stdout
