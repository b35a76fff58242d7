"""The commands that look at sessions and keep the store."""

import os
import time

from nightloom.scripted import bash, call, say
from nightloom.session.entries.lifecycle import Claim
from nightloom.session.log import SessionLog
from nightloom.store import open_store
from nightloom.store.folder import FolderStore
from tests.support.runs import finish, wait_for

SCRIPT = [call("edit", path="app.py", old="1", new="2"), say("Done.")]


def test_the_demo_promotes_snapcompacts_downgrades_and_verifies(prefect_api, cli, home):
    (home / "config.yml").write_text("modelRoles: {smol: openai/gpt-5}\n")
    done = cli("demo", "--json")
    assert (done.code, done.outcome, "scripted" in done.err) == (0, "verified", True)
    assert done.json["promotions"] == [{"from": "scripted/small", "to": "scripted/large"}]
    methods = [(each["method"], each["downgradedFrom"]) for each in done.json["compactions"]]
    assert methods == [("snapcompact", None), ("context-full", "snapcompact")]
    assert cli("resume", done.session, "--json").json == done.json


def test_the_summary_gives_the_diffstat_the_checks_and_the_next_command(
    prefect_api, play, cli, repo
):
    play([bash(r"printf '\033[2J[red]x[/]'; echo 2 > '[b]x'"), *SCRIPT])
    done = cli("run", "Set it.", "--repo", repo, "--verify", "[ -f '[b]x' ]", "--session", "plain")
    assert "turn 2 · edit · app.py\n" in done.err
    for line in ("[b]x    +1 -0", "failed → passed  [ -f '[b]x' ]", "nightloom diff plain"):
        assert line in done.out
    shown = cli("show", "plain").out
    assert "[red]x[/]" in shown
    assert "\x1b" not in done.out + done.err + shown


def test_list_and_show(run, cli):
    first, second = run(SCRIPT), run([say("No.")], verify="false", attempts=1, name="second")
    rows = [(row["session"], row["state"]) for row in cli("list", "--json").json]
    assert rows == [(second.session, "checks-failed"), (first.session, "unverified")]
    assert first.session not in cli("list", "--limit", 1).out
    kinds = [entry["type"] for entry in cli("show", first.session, "--view", "full", "--json").json]
    assert [k for k in kinds if k in ("prompt", "reply", "result")] == [
        "prompt",
        "reply",
        "result",
        "reply",
    ]


def test_diff_works_for_a_killed_session(prefect_api, play, job_file, spawn, cli):
    provider = play([*SCRIPT[:1], bash("ls"), say("Late.", seconds=60)])
    child = spawn("run", "--job", job_file(), "--session", "killed")
    wait_for(lambda: len(provider.requests) == 3)
    child.kill()
    assert "+RATE = 2" in cli("diff", "killed").out


def test_an_attached_log_is_searchable(run, tmp_path):
    lines = [f"line {number}" for number in range(50_000)]
    lines[25_000] = "\x1b[31mFAILED\x1b[0m test_café"
    (tmp_path / "ci.log").write_text("\r\n".join(lines), encoding="utf-16")
    done = run([call("history", query="FAILED"), say("Done.")], attach="ci.log")
    assert "test_café" not in done.requests[0].text
    assert "FAILED test_café" in done.requests[1].last_result


def test_a_check_of_several_lines_fails_at_any_of_them(run):
    done = run(SCRIPT, verify="grep -q 3 app.py\necho done", attempts=1)
    assert done.outcome == "checks-failed"


def age(home, days):
    then = time.time() - days * 86_400
    for path in (home / "store").rglob("*"):
        os.utime(path, (then, then))


def test_gc_deletes_only_what_is_old_and_idle(run, cli, play, job_file, spawn, home):
    old = run(SCRIPT)
    age(home, 31)
    recent = run(SCRIPT)
    assert old.session in cli("gc", "--dry-run").out
    assert "Deleted 1 session," in cli("gc").out
    assert [row["session"] for row in cli("list", "--json").json] == [recent.session]
    assert open_store().scan(f"sessions/{old.session}") == []

    provider = play([bash("until [ -f go ]; do sleep 0.05; done"), *SCRIPT])
    running = spawn("run", "--job", job_file(), "--session", "running", "--json")
    wait_for(lambda: provider.requests)
    assert cli("gc", "--days", 0).out.split("\n")[0] == recent.session
    (checkout,) = (home / "work").rglob("app.py")
    (checkout.parent / "go").touch()
    assert finish(running).outcome == "unverified"


def test_a_resume_that_beats_gc_keeps_its_session(run, cli, home, monkeypatch):
    done = run(SCRIPT)
    age(home, 31)
    scan = FolderStore.scan

    def resume_after_the_scan(store, folder, after=""):
        found = scan(store, folder, after)
        if folder == f"sessions/{done.session}":
            SessionLog.load(store, done.session).append(Claim(writer="resumer", host="h"))
        return found

    monkeypatch.setattr(FolderStore, "scan", resume_after_the_scan)
    assert "Deleted 0 sessions" in cli("gc").out
    assert "+RATE = 2" in cli("diff", done.session).out
