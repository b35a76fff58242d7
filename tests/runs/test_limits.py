import time

import pytest

from nightloom.scripted import bash, call, say
from nightloom.scripted.billing import Usage
from tests.support.runs import processes_running

DONE = say("Done.")
FREE = {"model": "openai/homemade", "models": {"openai/homemade": {"contextWindow": 100_000}}}


def test_the_turn_limit_is_no_success_and_can_be_raised(run, cli):
    script = [
        call("edit", path="app.py", old="1", new="2"),
        *map(bash, ["ls", "ls -a", "ls -l"]),
        DONE,
    ]
    done = run(script, limits={"turns": 3})
    assert (done.outcome, done.code, len(done.requests)) == ("limit", 3, 3)
    assert "+RATE = 2" in cli("diff", done.session).out

    assert cli("resume", done.session, "--json").outcome == "limit"
    resumed = cli("resume", done.session, "--set", "limits.turns=9", "--json")
    assert (resumed.outcome, resumed.json["turns"], len(done.requests)) == ("unverified", 5, 5)


def test_a_dollar_limit_is_refused_for_a_model_without_a_price(run):
    done = run([DONE], limits={"usd": 1}, **FREE)
    assert (done.outcome, done.code, done.requests) == ("bad-input", 2, [])
    assert "limits.tokens" in done.err


def test_a_model_without_a_price_runs_under_the_token_limit(run):
    done = run(lambda request: bash(f"echo {request.step}"), limits={"tokens": 4000}, **FREE)
    assert (done.outcome, done.json["costUsd"]) == ("limit", None)
    *earlier, last = [request.tokens for request in done.requests]
    assert sum(earlier) < 4000 <= done.json["usage"]["input"] + done.json["usage"]["output"]
    assert last < 4000


def test_the_time_limit_interrupts_a_silent_model(run):
    began = time.monotonic()
    done = run([say("Late.", seconds=60)], limits={"minutes": 0.03})
    assert (done.outcome, len(done.requests)) == ("limit", 1)
    assert time.monotonic() - began < 30


def test_no_command_hangs_the_run_or_outlives_it(run):
    script = [bash("setsid sleep 61.5 & echo ok"), bash("trap '' TERM; sleep 62.5"), DONE]
    done = run(script, limits={"commandSeconds": 1})
    assert done.requests[1].last_result.strip() == "ok"
    assert "timed out" in done.requests[2].last_result.lower()
    assert done.json["seconds"] < 30
    assert processes_running("sleep", "61.5") + processes_running("sleep", "62.5") == []


def toggle(request):
    old, new = ("1", "2") if request.step % 2 == 0 else ("2", "1")
    return call("edit", path="app.py", old=old, new=new)


@pytest.mark.parametrize("script", [[bash("date +%N; false")], [bash("date +%N")], toggle])
def test_going_in_circles_gets_one_warning_and_stops_within_eight_turns(run, script):
    done = run(script)
    assert (done.outcome, done.code) == ("stuck", 1)
    assert len(done.requests) <= 8
    assert done.requests[-1].text.count("repeated earlier ones") == 1


def test_the_same_test_after_different_edits_is_no_loop(run):
    script = [bash("echo x >> app.py; false")] * 9
    script += [step for n in range(5) for step in (bash(f"echo {n} > app.py"), bash("false"))]
    done = run([*script, DONE])
    assert done.outcome == "unverified"
    assert "repeated earlier ones" not in done.requests[-1].text


def test_spend_adds_up_over_killed_attempts(prefect_api, play, job_file, spawn, cli):
    """Each call costs $0.30, and the process dies during every third."""
    children = []

    def script(request):
        if len(provider.requests) % 3 == 0 and children[-1].poll() is None:
            children[-1].kill()
        return bash(f"echo {request.step}", usage=Usage(uncached=0, output=20_000))

    provider = play(script)
    arguments = ("run", "--job", job_file(limits={"usd": 1}), "--session", "capped", "--json")
    for _ in range(2):
        children.append(spawn(*arguments))
        children[-1].wait(60)
    asked = len(provider.requests)
    done = cli(*arguments)
    assert (done.outcome, done.json["costUsd"]) == ("limit", pytest.approx(1.2))
    assert asked == len(provider.requests) == 5
