"""What providers get wrong never reaches the files or poisons the history."""

import pytest

from nightloom.scripted import (
    Call,
    Cut,
    Empty,
    ScriptedModel,
    Stall,
    Status,
    Step,
    StreamError,
    bash,
    call,
    say,
)
from tests.support.dashboard import task_runs_of
from tests.support.repos import git

DONE = say("Done.")
CHAT = "openai/gpt-5"
EVERY_API = [
    "anthropic/claude-sonnet-4-5",
    CHAT,
    "openai-responses/gpt-5",
    "gemini/gemini-3.5-flash",
]


def count(word, **options):
    return Call("bash", {"command": f"echo {word} >> ran.txt; echo said {word}"}, **options)


def ran(done, repo):
    return git(repo, "show", f"{done.json['branch']}:ran.txt").split()


@pytest.mark.parametrize("model", EVERY_API)
def test_reasoning_and_parallel_calls_go_back_as_each_api_wants_across_a_resume(
    run, cli, repo, model
):
    script = [
        Step("Both.", [count("a"), count("b")], reasoning="Two things."),
        bash("ls", reasoning="Hm."),
        DONE,
    ]
    done = run(script, model=model, limits={"turns": 1}, thinking="high")
    resumed = cli("resume", done.session, "--set", "limits.turns=5", "--json")
    assert (resumed.outcome, done.provider.rejections) == ("unverified", [])
    assert ran(resumed, repo) == ["a", "b"]
    assert model == CHAT or any(block.signature for block in done.requests[-1].blocks)


def test_reasoning_text_goes_back_to_a_server_that_insists(run, play, cli):
    models = {"gpt-5": ScriptedModel(wants_reasoning_back=True)}
    provider = play([bash("ls", reasoning="Look first."), bash("pwd"), DONE], models=models)
    done = run(provider, model=CHAT, limits={"turns": 1})
    resumed = cli("resume", done.session, "--set", "limits.turns=5", "--json")
    assert resumed.outcome == "no-change"
    assert len(provider.rejections) == 1, "the first reply without reasoning shows what it wants"
    assert "Look first." in provider.requests[-1].text


def test_calls_that_cannot_be_read_are_answered_and_never_run(run):
    broken = [
        Call("write", '{"path": "half.py", "content": "def f('),
        Call("write", "{}"),
        Call("write", "[]"),
        Call("compile", {"path": "app.py"}),
    ]
    done = run([*(Step(calls=[each]) for each in broken), DONE], model=CHAT)
    answers = [request.last_result for request in done.requests[1:]]
    assert (done.outcome, done.provider.rejections) == ("no-change", [])
    assert all("Nothing was run" in answer for answer in answers[:3])
    assert "no tool compile" in answers[3]


@pytest.mark.parametrize("stop", ["calls", "length"])
def test_a_reply_that_is_always_cut_off_ends_as_stuck(run, stop):
    half = Call("write", '{"path": "half.py", "content": "def f(')
    done = run([Step("Writing.", [half], stop=stop)], model=CHAT)
    assert (done.outcome, done.json["filesChanged"], done.provider.rejections) == ("stuck", [], [])
    assert len(done.requests) <= 8


@pytest.mark.parametrize("model", EVERY_API)
def test_a_reply_that_fails_after_it_began_is_discarded_whole(run, repo, model):
    faults = [Cut(), StreamError(), Empty()]
    done = run([Step(calls=[count("a"), count("b")], faults=faults), DONE], model=model)
    assert ran(done, repo) == ["a", "b"]
    assert (len(done.requests), done.json["turns"]) == (5, 2)


def test_prefect_is_the_only_retry_layer(run):
    done = run([say("Never.", faults=[529] * 20)])
    (asking,) = [task for task in task_runs_of(done.session, 3) if "sonnet" in task.name]
    assert (done.outcome, len(done.requests), asking.run_count) == ("error", 4, 4)


def test_a_stalled_stream_is_retried_and_a_slow_one_is_not(run):
    faults = [Stall(), Stall(keep_alive_seconds=0.2)]
    slow = say("Slow but real. " * 12, faults=faults, seconds_between_events=0.15)
    done = run([slow], retry={"idleSeconds": 1, "baseDelaySeconds": 0})
    assert (done.outcome, len(done.requests)) == ("no-change", 3)


def test_retry_after_is_honoured(run):
    done = run([say("Done.", faults=[Status(429, headers={"retry-after": "1"})])])
    first, second = done.requests
    assert second.arrived - first.arrived >= 1


def test_odd_finish_reasons_indexes_and_ids_still_run_each_call_once(run, play, repo):
    steps = [
        Step(calls=[count("a")], stop="end"),
        Step(calls=[count("b", index=0), count("c", index=0)]),
        Step(calls=[count("d", index=None), count("e", index=None)]),
        Step(calls=[count("f", id=""), count("g", id="")]),
        Step(calls=[count("h", id="same")]),
        Step(calls=[count("i", id="same"), count("j", id="functions.bash:0")]),
        DONE,
    ]
    done = run(steps, model=CHAT)
    assert (ran(done, repo), done.provider.rejections) == (list("abcdefghij"), [])
    results = done.requests[-1].texts("result")
    assert [text.strip() for text in results] == [f"said {word}" for word in "abcdefghij"]


@pytest.mark.parametrize("fault", [529, Status(402, "Your credit balance is too low.")])
def test_an_outage_or_spent_quota_moves_to_the_fallback(run, fault):
    def script(request):
        return say("Done.", faults=[fault] * 9 if request.api == "anthropic" else [])

    done = run(script, retry={"attempts": 2, "baseDelaySeconds": 0, "fallbackModels": CHAT})
    assert (done.outcome, done.json["model"], done.json["promotions"]) == ("no-change", CHAT, [])


def test_long_output_is_cut_and_kept_whole(run):
    script = [bash("seq 1 200000"), call("history", query="123456"), DONE]
    done = run(script)
    cut = done.requests[1].last_result
    assert cut.startswith("1\n2\n")
    assert cut.rstrip().endswith("200000")
    assert len(cut) < 31_000
    assert "123456" not in cut
    assert "123456" in done.requests[2].last_result


def test_raw_events_are_there_after_a_failure(run, cli):
    done = run([say("Half of a reply that never ends", faults=[StreamError()] * 9)])
    assert done.outcome == "error"
    assert "overloaded_error" in cli("debug", "sse", done.session).out
