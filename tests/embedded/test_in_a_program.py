"""The Python API as a guest in a program of the user's."""

import signal
import socket
from pathlib import Path

import pytest

from nightloom.scripted import bash, say
from nightloom.session.status import read_status
from nightloom.store import open_store
from tests.support.runs import finish, processes_running, wait_for

GUEST = """
import logging, os, sys
from concurrent.futures import ThreadPoolExecutor
from nightloom.flows import load_job, run_job

assert "prefect" not in sys.modules
logging.basicConfig(filename="mine.log", filemode="w", format="%(message)s")
job, environment = load_job(sys.argv[1]), dict(os.environ)
with ThreadPoolExecutor() as threads:
    results = [*threads.map(run_job, [job] * 3)]
results.append(run_job(job))
logging.warning("still mine")

from prefect.settings import get_current_settings

assert get_current_settings().api.url is None and os.environ == environment
print(*(result.outcome for result in results))
"""
LOOP = """
import sys
from nightloom.flows import load_job, run_job

for session in "ab":
    print(run_job(load_job(sys.argv[1]), session=session).message)
"""


@pytest.mark.services
def test_calls_from_threads_and_in_turn_leave_settings_and_logging_as_they_were(
    play, job_file, spawn
):
    play([say("Done.")])
    done = finish(spawn(job_file(), program=("-c", GUEST)))
    assert done.out.split() == ["no-change"] * 4, done.err
    assert "still mine" in Path("mine.log").read_text()


@pytest.mark.services
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_session_and_then_ends_the_program(play, job_file, spawn, number):
    play([bash("sleep 63.5")])
    child = spawn(job_file(), program=("-c", LOOP))
    wait_for(lambda: processes_running("sleep", "63.5"))
    child.send_signal(number)
    assert finish(child).code == -number
    assert read_status(open_store(), "a").outcome == "cancelled"
    assert read_status(open_store(), "b") is None


@pytest.mark.services
def test_the_projects_own_server_is_used_and_named_when_it_is_down(play, job_file, spawn):
    play([])
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        Path(".env").write_text(f"PREFECT_API_URL=http://127.0.0.1:{deaf.getsockname()[1]}/api")
        done = finish(spawn(job_file(), program=("-c", LOOP)))
    assert done.out.count("cannot be reached") == 2
