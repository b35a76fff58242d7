"""Whatever dies, no work is lost and none is paid for twice."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

from nightloom.errors import StoreError
from nightloom.scripted import Call, ScriptedModel, Step, bash, say
from nightloom.session.entries.conversation import Aside
from nightloom.store.folder import FolderStore
from tests.support.proxy import relay_to
from tests.support.repos import git
from tests.support.runs import MODEL, finish

DONE = say("Done.")
NOISE = "import random as r; r.seed(1); open('noise', 'wb').write(r.randbytes(20000))"
WORK = [
    ("edit", {"path": "app.py", "old": "1", "new": "2"}),
    ("bash", {"command": "echo once >> log.txt; seq 100000 103000"}),
    ("bash", {"command": f'python3 -c "{NOISE}"; seq 200000 201000'}),
    ("bash", {"command": "git add -A; git commit -qm Step; seq 300000 301000"}),
    ("write", {"path": "new.txt", "content": "new\n"}),
]
SMALL = {
    "models": {MODEL: {"contextWindow": 9000}},
    "compaction": {"strategy": "context-full"},
    "fold": {"enabled": False},
    "verify": "grep -q 2 app.py",
}


def careful_model(request):
    """Does the work in order, and repeats a command that it is told was undone."""
    answered = [block.call_id for block in request.blocks if block.kind == "result"]
    job, repeats = map(int, answered[-1].split("_")[1:]) if answered else (-1, 0)
    job, repeats = (job, repeats + 1) if "interrupted" in request.last_result else (job + 1, 0)
    return Step(calls=[Call(*WORK[job], id=f"job_{job}_{repeats}")]) if job < len(WORK) else DONE


@pytest.fixture
def model(play):
    return play(careful_model, models={"claude-sonnet-4-5": ScriptedModel(window=9000)})


@pytest.fixture
def killed_at(prefect_api, model, store):
    """Run a command that dies at its Nth write. False if it has fewer writes."""
    command = [sys.executable, "-m", "tests.support.dying"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as pipe:

        def call(write, after, arguments):
            request = {"write": write, "after": after, "arguments": list(map(str, arguments))}
            print(json.dumps(request), file=pipe.stdin, flush=True)
            code = int(pipe.stdout.readline())
            assert code in (0, -signal.SIGKILL)
            return code != 0

        yield call


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("stride", "after"),
    [
        pytest.param(13, False, id="some writes"),
        pytest.param(1, False, id="before every write", marks=pytest.mark.services),
        pytest.param(1, True, id="after every write", marks=pytest.mark.services),
    ],
)
def test_a_kill_at_any_store_write_ends_in_the_same_patch(
    killed_at, model, run, cli, job_file, repo, stride, after
):
    whole = run(model, **SMALL)
    patch, calls = cli("diff", whole.session).out, len(model.requests)
    summaries = len(whole.log.every(Aside))
    assert (whole.outcome, summaries > 0, len(whole.json["filesChanged"])) == ("verified", True, 4)

    for write in itertools.count(stride, stride):
        model.requests.clear()
        arguments = ("run", "--job", job_file(**SMALL), "--session", f"at{write}", "--json")
        if not killed_at(write, after, arguments):
            break
        done = cli(*arguments)
        assert (done.outcome, cli("diff", done.session).out) == ("verified", patch), write
        assert git(repo, "show", f"nightloom/at{write}:log.txt") == "once"
        stored = done.json["turns"] + len(done.log.every(Aside))
        assert len(model.requests) - stored <= 1, write
        assert done.json["turns"] - whole.json["turns"] <= 1, write
    assert (write > 2 * calls, model.rejections) == (True, [])


@pytest.mark.services
def test_losing_the_reply_to_every_write_changes_nothing(s3_store, run, model, cli, monkeypatch):
    expected = run(model, **SMALL)
    calls, tries = len(model.requests), Counter()

    def every_other_time(request_line):
        tries[request_line] += 1
        return tries[request_line] % 2 == 1

    with relay_to(os.environ["AWS_ENDPOINT_URL"]) as relay, monkeypatch.context() as patch:
        relay.loses_reply_to = every_other_time
        patch.setenv("AWS_ENDPOINT_URL", relay.url)
        done = run(model, **SMALL)
    assert len(tries) > 2 * calls
    assert (done.outcome, len(model.requests)) == ("verified", 2 * calls)
    assert [e.type for e in done.log.entries] == [e.type for e in expected.log.entries]
    assert cli("diff", done.session).out == cli("diff", expected.session).out


def test_when_the_store_fails_nothing_more_is_run(run, cli, monkeypatch, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    create = FolderStore.create

    def refuse_results(store, key, data):
        if b'"type":"result"' in data:
            raise StoreError("The disk is full.")
        return create(store, key, data)

    script = [bash("echo 2 > app.py"), bash(f"touch {outside}/ran"), DONE]
    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "create", refuse_results)
        done = run(script, sandbox={"write": str(outside)})
    assert (done.code, done.json["message"], done.json["branch"]) == (4, "The disk is full.", None)
    assert not (outside / "ran").exists()
    assert cli("resume", done.session, "--json").code == 0


@pytest.mark.services
@pytest.mark.parametrize(("seconds_down", "outcome"), [(2, "unverified"), (999, "error")])
def test_s3_is_waited_for_and_then_given_up(s3_store, run, cli, monkeypatch, seconds_down, outcome):
    def script(request):
        if request.step == 1 and not timer.is_alive() and not timer.finished.is_set():
            relay.is_down = True
            timer.start()
        return [bash("echo 2 > app.py"), bash("echo 3 > app.py"), DONE][request.step]

    with relay_to(os.environ["AWS_ENDPOINT_URL"]) as relay, monkeypatch.context() as patch:
        timer = threading.Timer(seconds_down, setattr, (relay, "is_down", False))
        patch.setenv("AWS_ENDPOINT_URL", relay.url)
        done = run(script)
        timer.cancel()
    assert done.outcome == outcome
    assert cli("resume", done.session, "--json").outcome == "unverified"


@pytest.mark.parametrize(
    "seconds_down",
    [
        3,
        pytest.param(20, marks=pytest.mark.services),
        pytest.param(999, marks=pytest.mark.services),
    ],
)
def test_the_work_goes_on_while_prefect_is_down(prefect_api, play, job_file, spawn, seconds_down):
    def script(request):
        if request.step == 1:
            relay.is_down = True
            timer.start()
        return [bash("echo 2 > app.py"), bash("echo 3 > app.py"), DONE][request.step]

    provider = play(script)
    with relay_to(os.environ["PREFECT_API_URL"]) as relay:
        timer = threading.Timer(seconds_down, setattr, (relay, "is_down", False))
        environment = os.environ | {"PREFECT_API_URL": relay.url}
        done = finish(spawn("run", "--job", job_file(), "--json", env=environment), 150)
        timer.cancel()
    assert (done.code, done.outcome, len(provider.requests)) == (0, "unverified", 3)
    assert done.log.entries[-1].outcome == "unverified"
    assert "Traceback" not in done.err
