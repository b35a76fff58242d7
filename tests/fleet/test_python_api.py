import os
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from nightloom.flows import FleetResult, Job, Outcome, resume_session, run_fleet, run_job
from nightloom.scripted import call, say
from tests.support.runs import MODEL, finish

SCRIPT = [call("edit", path="app.py", old="1", new="2"), say("Done.")]
MANUAL = Path(__file__).parents[2] / "docs/python.md"


def test_failures_are_returned_and_can_be_resumed(prefect_api, play, repos):
    provider, two = play(SCRIPT), repos("a", "b")
    job = Job(task="Go.", repos=two, model=MODEL, limits={"turns": 1})
    assert (run_job(job).outcome, run_job(job).session) == (Outcome.BAD_INPUT, None)
    assert run_fleet(Job(repos=two)).outcome is resume_session("none").outcome is Outcome.BAD_INPUT

    fleet = run_fleet(job)
    assert isinstance(fleet, FleetResult) and fleet.exit_code == 3
    with ThreadPoolExecutor() as threads:
        more = Job(limits={"turns": 2})
        resumed = threads.map(lambda r: resume_session(r.session, changes=more), fleet.sessions)
        assert [result.outcome for result in resumed] == [Outcome.UNVERIFIED] * 2
    assert len(provider.requests) == 4


@pytest.mark.services
def test_the_manuals_examples_run_with_no_server_and_lose_no_task(play, repos, spawn, home):
    play(SCRIPT)
    folder = Path(repos("billing", "web")[0]).parent
    examples = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (folder / "example.py").write_text("\n".join(examples))
    env = {name: value for name, value in os.environ.items() if "PREFECT_API" not in name}
    done = finish(
        spawn(program=["example.py"], cwd=folder, env=env | {"PREFECT_PROFILE": "ephemeral"})
    )
    assert re.fullmatch(r"verified nightloom/\S+ 0\.\d+\n2 verified\n", done.out), done.err

    database = sqlite3.connect(home / "prefect/prefect.db")
    flows = "select state_name, parent_task_run_id is null from flow_run order by 1, 2"
    assert database.execute(flows).fetchall() == [
        ("Completed", 1),
        ("Verified", 0),
        ("Verified", 0),
        ("Verified", 1),
    ]
    calls = "select state_type from task_run where task_key like 'call_model%'"
    assert database.execute(calls).fetchall() == [("COMPLETED",)] * 6
    database.close()
