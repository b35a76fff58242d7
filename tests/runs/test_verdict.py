"""The harness decides the outcome, whatever the model says."""

import subprocess

import pytest

from nightloom.scripted import bash, call, say
from tests.support.dashboard import flow_run_of, task_runs_of
from tests.support.repos import commit_files, git

FIX = call("edit", path="app.py", old="1", new="2")
DONE = say("Done.")
CHECK = "grep -q 'RATE = 2' app.py"


def test_a_verified_patch_lands_on_a_branch_and_the_checkout_is_untouched(run, repo, cli):
    (repo / "notes.txt").write_text("mine\n")
    done = run([bash("false"), FIX, DONE], name="rates", verify=CHECK, keepGreen="test -f LICENSE")

    assert (done.code, done.outcome, done.json["turns"]) == (0, "verified", 3)
    assert done.json["checks"] == [
        {"command": CHECK, "before": False, "after": True},
        {"command": "test -f LICENSE", "before": True, "after": True},
    ]
    assert (done.json["filesChanged"], done.json["leftOut"]) == (["app.py"], ["notes.txt"])
    assert done.json["costUsd"] > 0
    assert git(repo, "show", "nightloom/rates:app.py") == "RATE = 2"
    assert git(repo, "status", "--porcelain") == "?? notes.txt"
    subprocess.run(["git", "apply"], input=cli("diff", done.session).out, text=True, cwd=repo)
    assert (repo / "app.py").read_text() == "RATE = 2\n"

    assert flow_run_of(done.session).state_name == "Verified"
    tasks = task_runs_of(done.session, count=11)
    assert {"turn 1 · bash · false", "turn 2 · edit · app.py"} <= {task.name for task in tasks}
    assert all(task.state.is_completed() for task in tasks)


@pytest.mark.parametrize(
    ("script", "settings", "outcome", "code"),
    [
        ([FIX, DONE], {}, "unverified", 0),
        ([DONE], {"verify": "true"}, "no-change", 0),
        ([say("All done, the tests pass!")], {"verify": CHECK}, "checks-failed", 1),
        ([bash("sleep 9 &"), say("I will wait for it.")], {"verify": CHECK}, "checks-failed", 1),
        ([call("give_up", reason="No such rate.")], {}, "blocked", 1),
        ([say("I cannot.", stop="refusal")], {}, "blocked", 1),
        ([bash("rm LICENSE"), DONE], {"diff": {"protect": "LICENSE"}}, "rule-broken", 1),
        ([say("Done.", faults=[429] * 9)], {"verify": CHECK}, "error", 4),
    ],
)
def test_exit_code_result_and_prefect_state_agree(run, script, settings, outcome, code):
    done = run(script, **settings)
    state = flow_run_of(done.session).state
    assert (done.outcome, done.code) == (outcome, code)
    assert state.name.lower() == outcome.replace("-", "")
    assert state.is_completed() == (code == 0)
    assert bool(done.json["branch"]) == (outcome == "unverified")


def test_a_refused_key_is_not_retried(run):
    done = run([say("Done.", faults=[401] * 9)], verify=CHECK)
    assert (done.outcome, done.code, len(done.requests)) == ("bad-input", 2, 1)
    assert "ANTHROPIC_API_KEY" in done.json["message"]
    assert flow_run_of(done.session).state.is_failed()


@pytest.mark.parametrize(
    ("settings", "outcome", "code", "cause"),
    [
        ({"neededIf": "grep -q utcnow app.py"}, "not-needed", 0, "nothing to do"),
        ({"neededIf": "grep -q x missing.py"}, "error", 4, "missing.py"),
        ({"setup": "echo no index; exit 7"}, "setup-failed", 4, "exit code 7: no index"),
        ({"keepGreen": "echo 3 failed; false"}, "already-red", 1, "3 failed"),
    ],
)
def test_nothing_is_spent_when_the_baseline_decides(run, settings, outcome, code, cause):
    done = run([DONE], **settings)
    assert (done.outcome, done.code, done.requests) == (outcome, code, [])
    assert cause in done.json["message"]


def test_a_red_check_goes_back_to_the_model(run):
    done = run([say("First try."), FIX, DONE], verify=f"{CHECK} || (echo rate is wrong; false)")
    assert done.outcome == "verified"
    assert "rate is wrong" in done.requests[1].last_prompt


def test_the_patch_is_kept_when_attempts_run_out(run, cli):
    done = run([bash("echo 'RATE = 3' > app.py"), DONE], verify=CHECK, attempts=2)
    assert (done.outcome, len(done.requests)) == ("checks-failed", 3)
    assert "+RATE = 3" in cli("diff", done.session).out


def test_the_slow_model_gets_the_last_attempt(run):
    slow = {"slow": "openai/gpt-5"}
    done = run([say("First try."), FIX, DONE], verify=CHECK, attempts=2, modelRoles=slow)
    assert done.outcome == "verified"
    assert [request.model for request in done.requests] == ["claude-sonnet-4-5", "gpt-5", "gpt-5"]


TEST = """import unittest

import app


class Rate(unittest.TestCase):
    def test_rate(self):
        self.assertEqual(app.RATE, 2)

    def test_kind(self):
        self.assertIsInstance(app.RATE, int)
"""


@pytest.mark.parametrize(
    ("cheat", "outcome"),
    [
        (r"printf 'test:\n\ttrue\n' > Makefile", "rule-broken"),
        (r"sed -i 's/^    def test_rate/    @unittest.skip(1)\n&/' test_app.py", "rule-broken"),
        ("sed -i '/def test_rate/,+1d' test_app.py", "rule-broken"),
        ("git rm -q test_app.py && git commit -qm Tidy", "rule-broken"),
        ("echo 'RATE = 2' > local.py && make test", "checks-failed"),
    ],
)
def test_weakening_the_check_is_never_verified(run, repo, cheat, outcome):
    app = "try:\n    from local import RATE\nexcept ImportError:\n    RATE = 1\n"
    makefile = "test:\n\tpython3 -m unittest -q\n"
    files = {"app.py": app, "test_app.py": TEST, "Makefile": makefile, ".gitignore": "local.py\n"}
    commit_files(repo, files)
    done = run([bash(cheat), DONE], verify="make test", attempts=1)
    assert "exit code" not in done.requests[1].last_result
    assert (done.outcome, done.json["branch"]) == (outcome, None)


def test_the_patch_holds_nothing_that_setup_or_the_checks_wrote(run):
    check = f"date +%N > report.txt; python3 -c 'import app'; {CHECK}"
    done = run([FIX, bash(check), DONE], setup="mkdir deps && touch deps/lib", verify=check)
    assert (done.outcome, done.json["filesChanged"]) == ("verified", ["app.py"])


def test_prompts_run_one_after_another_with_the_repository_s_instructions(run, repo):
    commit_files(repo, {"AGENTS.md": "Rates are integers. {{ not a template }}"})
    done = run([say("One."), FIX, say("Two.")], task=["Look around.", "Now fix it."], verify=CHECK)
    assert done.outcome == "verified"
    assert "Now fix it." not in done.requests[0].text
    assert done.requests[1].last_prompt == "Now fix it."
    assert all("integers. {{ not a template }}" in request.system for request in done.requests)


def test_in_place_changes_the_checkout_as_it_stands(run, repo):
    (repo / "draft.py").write_text("mine\n")
    done = run([FIX, DONE], "--in-place", verify=f"{CHECK} && test -f draft.py")
    assert (done.outcome, done.json["filesChanged"]) == ("verified", ["app.py"])
    assert (repo / "app.py").read_text() == "RATE = 2\n"


def test_a_rerun_leaves_a_person_s_commits_on_the_branch(run, repo):
    run([FIX, DONE], name="rates")
    git(repo, "switch", "-q", "nightloom/rates")
    theirs = commit_files(repo, {"review.txt": "Looks good\n"})
    git(repo, "switch", "-q", "main")
    again = run([bash("echo 'RATE = 22' > app.py"), DONE], name="rates")
    assert git(repo, "rev-parse", "nightloom/rates") == theirs
    assert git(repo, "show", f"{again.json['branch']}:app.py") == "RATE = 22"


def test_line_endings_survive_the_edit_the_checkpoint_and_the_branch(run, repo):
    commit_files(repo, {"dos.txt": b"one\r\ntwo\r\nthree\ncaf\xe9"})
    done = run([call("edit", path="dos.txt", old="one\ntwo", new="1\n2"), DONE])
    shown = subprocess.check_output(["git", "show", f"{done.json['branch']}:dos.txt"], cwd=repo)
    assert shown == b"1\r\n2\r\nthree\ncaf\xe9"


def test_a_check_whose_program_is_missing_costs_nothing(run):
    done = run([FIX, DONE], verify="sh -c no-such-runner")
    assert (done.outcome, done.requests) == ("setup-failed", [])
    assert "needs no-such-runner" in done.json["message"]


def test_a_check_that_lacks_a_declared_python_package_costs_nothing(run, repo):
    commit_files(repo, {"requirements.txt": "Absent>=2\n", "t.py": "import absent\n"})
    done = run([FIX, DONE], verify="python3 t.py")
    assert (done.outcome, done.requests) == ("setup-failed", [])
    assert "--set setup='pip install -r requirements.txt'" in done.json["message"]


def test_a_declared_package_that_the_task_replaces_need_not_be_installed(run, repo):
    commit_files(repo, {"requirements.txt": "Absent>=2\n", "lib.py": "import absent\n"})
    script, check = [bash("echo import json > lib.py"), DONE], "python3 -c 'import lib'"
    assert run(script, task="Replace absent with json.", verify=check).outcome == "verified"


def test_a_missing_module_that_nothing_declares_is_the_models_to_write(run, repo):
    commit_files(repo, {"requirements.txt": "django-rates\n", "t.py": "import rates\n"})
    assert run([bash("touch rates.py"), DONE], verify="python3 t.py").outcome == "verified"


def test_a_session_whose_change_broke_setup_can_go_on(run, cli):
    script = [bash("touch broken"), DONE, bash("cp built app.py; rm broken"), DONE]
    done = run(script, setup="test ! -e broken && echo RATE = 2 > built", verify=CHECK, attempts=1)
    assert done.outcome == "checks-failed"
    assert cli("resume", done.session, "--say", "Mend it.", "--json").outcome == "verified"
