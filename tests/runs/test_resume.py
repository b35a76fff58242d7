"""Kill it anywhere, continue anywhere."""

import shutil
import signal

import pytest
from prefect import get_client
from prefect.states import Cancelling

from nightloom.flows.session import session_flow
from nightloom.scripted import bash, call, say
from nightloom.session import status
from nightloom.session.entries.conversation import ToolResult
from nightloom.session.entries.lifecycle import Claim, End
from nightloom.session.inbox import Letter, post
from nightloom.store import open_store
from tests.support.dashboard import flow_run_of
from tests.support.repos import commit_files, git
from tests.support.runs import finish, processes_running, wait_for

DONE = say("Done.")
FIX = call("edit", path="app.py", old="1", new="2")
EVERY_KIND_OF_CHANGE = [
    FIX,
    bash(r"sed -i s/2/3/ app.py && printf '\0\377' > data.bin && ln -s app.py link"),
    bash("rm LICENSE && chmod +x app.py && git add -A && git commit -qm 'By the model'"),
    bash("echo later > notes.txt"),
    bash("git log --format=%s; git status --short; cat installed"),
    DONE,
]


def test_files_and_commits_come_back_on_another_machine(
    run, play, job_file, spawn, cli, repo, tmp_path, monkeypatch
):
    commit_files(repo, {".gitignore": "installed\n"}, "Ignore")
    setup = "echo by setup > installed"
    expected = cli("diff", run(EVERY_KIND_OF_CHANGE, setup=setup).session).out

    def script(request):
        if len(provider.requests) == 5:
            child.kill()
        return EVERY_KIND_OF_CHANGE[request.step]

    provider = play(script)
    monkeypatch.setenv("NIGHTLOOM_STORE", str(tmp_path / "store"))
    child = spawn("run", "--job", job_file(setup=setup), "--session", "moved")
    child.wait(60)
    commit_files(repo, {"app.py": "RATE = 9\n"}, "Main moves on")
    elsewhere = shutil.move(repo, tmp_path / "elsewhere")
    monkeypatch.setenv("NIGHTLOOM_HOME", str(tmp_path / "another-home"))

    done = cli("resume", "moved", "--set", f"repos={elsewhere}", "--json")
    assert cli("diff", "moved").out == expected
    assert [request.step for request in provider.requests] == [0, 1, 2, 3, 4, 4, 5]
    seen = provider.requests[-1].last_result.splitlines()
    assert seen == ["By the model", "Ignore", "Start", "?? notes.txt", "by setup"]
    assert done.json["turns"] == 6


def test_an_interrupted_command_is_reported_and_never_run_twice(
    prefect_api, play, job_file, spawn, cli, tmp_path
):
    (outside := tmp_path / "outside").mkdir()
    provider = play([bash(f"echo ran >> {outside}/counter; sleep 63.5"), DONE])
    job = job_file(sandbox={"write": str(outside)})
    child = spawn("run", "--job", job, "--session", "cut")
    wait_for(lambda: processes_running("sleep", "63.5"))
    child.kill()
    child.wait()

    done = cli("run", "--job", job, "--session", "cut", "--json")
    assert (outside / "counter").read_text() == "ran\n"
    assert len(done.log.every(ToolResult)) == 1
    assert "interrupted" in provider.requests[-1].last_result
    assert "may have had effects" in provider.requests[-1].last_result
    wait_for(lambda: not processes_running("sleep", "63.5"), 10)


def test_a_finished_session_costs_nothing_until_it_is_told_more(run, cli, repo):
    done = run([FIX, DONE, bash("echo more > more.txt"), say("Also done.")], "--session", "kept")
    entries = done.log.entries
    assert run(done.provider, "--session", "kept").json == done.json
    assert cli("resume", "kept", "--json").json == done.json
    assert session_flow("kept", return_state=True).name == "Unverified"
    assert (len(done.requests), done.log.entries) == (2, entries)

    more = cli("resume", "kept", "--say", "Add a file.", "--json")
    assert done.requests[2].last_prompt == "Add a file."
    assert more.json["filesChanged"] == ["app.py", "more.txt"]
    assert git(repo, "show", "nightloom/kept:more.txt") == "more"


def test_a_new_check_is_not_answered_with_the_old_verdict(run, cli):
    done = run([FIX, DONE], verify="true", attempts=1)
    assert cli("resume", done.session, "--set", "verify=false", "--json").outcome == "checks-failed"


def test_more_attempts_carry_on_a_failed_session(run, cli):
    done = run([say("First try."), FIX, DONE], verify="grep -q 2 app.py", attempts=1)
    assert done.outcome == "checks-failed"
    assert cli("resume", done.session, "--set", "attempts=2", "--json").outcome == "verified"


def test_a_session_name_is_not_reused_for_other_work(run, tmp_path):
    done = run([FIX, DONE], "--session", "once")
    assert "another `task`" in run(done.provider, "--session", "once", task="Something else.").err
    git(tmp_path, "init", "-q", "other")
    commit_files(tmp_path / "other", {"a": "b"})
    other = run(done.provider, "--session", "once", repos=[str(tmp_path / "other")])
    assert (other.code, len(done.requests)) == (2, 2)


def test_the_model_can_be_changed_on_resume(run, cli):
    done = run([FIX, DONE], limits={"turns": 1})
    changes = ("--set", "model=openai/gpt-5", "--set", "limits.turns=2")
    assert cli("resume", done.session, *changes, "--json").json["model"] == "openai/gpt-5"
    assert [request.api for request in done.requests] == ["anthropic", "openai"]


def test_checkout_gives_the_files_of_any_turn(run, cli, tmp_path):
    done = run([FIX, bash("echo 'RATE = 3' > app.py"), DONE])
    for turn, rate in enumerate([1, 2, 3, 3]):
        assert cli("checkout", done.session, tmp_path / f"at{turn}", "--turn", turn).code == 0
        assert (tmp_path / f"at{turn}/app.py").read_text() == f"RATE = {rate}\n"
    assert "no turn 4" in cli("checkout", done.session, tmp_path / "x", "--turn", 4).err


def cancel_on_the_dashboard(child):
    with get_client(sync_client=True) as client:
        client.set_flow_run_state(flow_run_of("stopped").id, Cancelling())


@pytest.mark.parametrize(
    "stop",
    [
        pytest.param(lambda child: child.send_signal(signal.SIGTERM), id="sigterm"),
        pytest.param(lambda child: child.send_signal(signal.SIGINT), id="ctrl-c"),
        pytest.param(cancel_on_the_dashboard, id="dashboard"),
        pytest.param(lambda _: post(open_store(), "stopped", Letter(stop="Enough.")), id="inbox"),
    ],
)
def test_stopping_ends_the_children_and_leaves_a_resumable_session(
    prefect_api, play, job_file, spawn, cli, stop
):
    play([bash("echo half > half.txt; sleep 64.5"), FIX, DONE])
    child = spawn("run", "--job", job_file(), "--session", "stopped", "--json")
    (sleeping,) = wait_for(lambda: processes_running("sleep", "64.5"))
    stop(child)
    done = finish(child)
    assert (done.code, done.outcome, done.json["filesChanged"]) == (130, "cancelled", ["half.txt"])
    assert "Traceback" not in done.err
    assert not sleeping.is_running()
    assert flow_run_of("stopped").state.is_cancelled()
    assert cli("resume", "stopped", "--json").json["filesChanged"] == ["app.py", "half.txt"]


def test_a_frozen_writer_that_wakes_cannot_append_or_publish(
    prefect_api, play, job_file, spawn, cli, repo
):
    def script(request):
        if len(provider.requests) == 2:
            frozen.send_signal(signal.SIGSTOP)
            return bash("echo loser > app.py")
        return [bash("ls"), bash("echo winner > app.py"), DONE][request.step]

    provider = play(script)
    frozen = spawn("run", "--job", job_file(), "--session", "shared", "--json")
    wait_for(lambda: len(provider.requests) == 2)
    winner = cli("resume", "shared", "--json")
    entries = winner.log.entries
    frozen.send_signal(signal.SIGCONT)

    loser = finish(frozen)
    assert (loser.code, winner.outcome) == (4, "unverified")
    assert "took over" in loser.json["message"]
    assert winner.log.entries == entries
    assert git(repo, "show", "nightloom/shared:app.py") == "winner"
    assert status.read_status(open_store(), "shared").state == "unverified"


def test_two_resumes_at_once_make_one_history(run, spawn):
    done = run([FIX, *(bash(f"echo {n} >> log.txt") for n in range(8)), DONE], limits={"turns": 1})
    racers = [spawn("resume", done.session, "--set", "limits.turns=50", "--json") for _ in range(2)]
    assert "unverified" in {finish(racer).outcome for racer in racers}
    assert [end.outcome for end in done.log.every(End)] == ["limit", "unverified"]
    assert len(done.log.every(ToolResult)) == 9


def test_an_automatic_resume_waits_for_the_heartbeat_to_lapse(
    prefect_api, play, job_file, spawn, monkeypatch, cli
):
    def script(request):
        if len(provider.requests) == 2:
            child.kill()
        return [FIX, bash("ls"), DONE][request.step]

    provider = play(script)
    child = spawn("run", "--job", job_file(), "--session", "auto")
    child.wait(60)
    last_beat = status.read_status(open_store(), "auto")
    assert last_beat.state == "running"
    monkeypatch.setattr(status, "LAPSE_SECONDS", 4)

    assert session_flow("auto", return_state=True).name == "Unverified"
    claim = cli("resume", "auto", "--json").log.latest(Claim)
    assert (claim.at - last_beat.at).total_seconds() >= 4
