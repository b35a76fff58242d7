"""A run whose terminal is closed, or whose reader has left."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from nightloom.scripted import bash, say
from nightloom.session.log import SessionLog
from nightloom.session.result import result_of
from nightloom.store import open_store
from tests.support.runs import wait_for


@pytest.mark.parametrize(
    ("connect", "prefix", "code", "outcome"),
    [
        pytest.param(pty.openpty, [], 130, "cancelled", id="a closed terminal"),
        pytest.param(os.pipe, ["nohup"], 1, "checks-failed", id="nohup, and a broken pipe"),
    ],
)
def test_the_work_is_kept_and_the_exit_code_is_the_outcomes(
    prefect_api, play, job_file, connect, prefix, code, outcome
):
    def script(request):
        if request.step == 0:
            return bash("echo half > half.txt")
        reading.close()
        child.send_signal(signal.SIGHUP)
        return say("Done.") if prefix else bash("sleep 60")

    play(script)
    job = job_file(verify="false", attempts=1)
    command = [sys.executable, "-m", "nightloom", "run", "--job", job, "--session", "s", "--json"]
    reader, writer = connect()
    with ExitStack() as reading:
        reading.callback(os.close, reader)
        streams = {"stdin": subprocess.DEVNULL, "stdout": writer, "stderr": writer}
        child = subprocess.Popen([*prefix, *command], **streams)
        os.close(writer)
        wait_for(lambda: child.poll() is not None)
    result = result_of(SessionLog.load(open_store(), "s"))
    assert (child.returncode, result.outcome) == (code, outcome)
    assert list(result.files_changed) == ["half.txt"]
