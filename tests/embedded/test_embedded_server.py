"""The embedded server, through real processes. These also cover its use of Prefect's internals."""

import re
import sqlite3
import stat
import time
from contextlib import closing

import httpx
import psutil
import pytest

from nightloom.embedded import prefect_server
from nightloom.errors import NightloomError


def servers(home):
    found = psutil.process_iter(["cwd"])
    return [process for process in found if process.info["cwd"] == str(home / "prefect")]


def query(home, sql):
    with closing(sqlite3.connect(home / "prefect/prefect.db")) as database:
        return database.execute(sql).fetchall()


@pytest.mark.services
def test_runs_at_once_in_a_new_home_share_one_server_and_all_is_recorded(
    home, user_folder, start_flow, monkeypatch
):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    clients = [start_flow(children=3) for _ in range(4)]
    assert len({client.reach_the_middle()["PREFECT_API_URL"] for client in clients}) == 1
    for client in clients:
        client.stdin.write("\n")
        client.stdin.flush()
    assert [client.finish() for client in clients] == [(0, "")] * 4

    assert servers(home) == []
    steps = 4 * (3 * 10 + 2)
    by_state = "SELECT state_type, count(*) FROM task_run WHERE name LIKE 'step %' GROUP BY 1"
    assert query(home, by_state) == [("COMPLETED", steps)]
    assert query(home, "SELECT count(*) FROM log WHERE message LIKE 'in step%'") == [(steps,)]
    assert query(home, "SELECT count(*) FROM artifact") == [(4,)]
    assert (home / "prefect/server.log").read_text() == ""
    assert list(user_folder.iterdir()) == []


def test_the_server_needs_its_password_and_stops_when_its_client_is_killed(
    home, start_flow, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "marker")
    client = start_flow()
    settings = client.reach_the_middle()
    url, password = settings["PREFECT_API_URL"], settings["PREFECT_API_AUTH_STRING"]
    [server] = servers(home)
    with httpx.Client(base_url=url, trust_env=False) as http:
        assert http.post("/flow_runs/count").status_code == 401
        assert http.post("/flow_runs/count", auth=tuple(password.split(":"))).json() == 1
    assert password not in " ".join(server.cmdline())
    assert "ANTHROPIC_API_KEY" not in server.environ()
    assert stat.S_IMODE((home / "prefect/address.json").stat().st_mode) == 0o600

    client.kill()
    deadline = time.monotonic() + 30
    while servers(home):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.services
def test_a_process_whose_server_is_gone_for_good_can_exit(home, start_flow, monkeypatch):
    monkeypatch.setenv("PREFECT_CLIENT_MAX_RETRIES", "0")
    client = start_flow(children=0)
    client.reach_the_middle()
    servers(home)[0].kill()
    _, errors = client.finish()
    assert "its record of this run is incomplete" in errors


def test_it_works_where_prefect_is_already_imported():
    from prefect import flow, get_client, task
    from prefect.events.worker import EventsWorker
    from prefect.settings import get_current_settings

    attempts = []

    @task(retries=1)
    def flaky():
        attempts.append(1)
        assert len(attempts) > 1

    before = get_current_settings()
    with prefect_server() as server:
        server.wait_until_ready()
        flow(lambda: flaky(), name="outer")()
        EventsWorker.drain_all()
        with get_client(sync_client=True) as client:
            [run] = client.read_task_runs()
            states = [state.name for state in client.read_task_run_states(run.id)]
    assert (run.run_count, run.state.name) == (2, "Completed")
    assert states == ["Pending", "Running", "Retrying", "Completed"]
    assert get_current_settings() is before


def test_a_server_that_cannot_start_says_why(home):
    (home / "prefect").mkdir()
    (home / "prefect/prefect.db").write_text("not a database, " * 20)
    with pytest.raises(NightloomError, match="file is not a database"), prefect_server() as server:
        server.wait_until_ready()


@pytest.mark.services
def test_the_bundled_schema_is_what_prefects_migrations_build(tmp_path, start, monkeypatch):
    from nightloom.embedded.database import SCHEMA

    schema = [line for line in SCHEMA.read_text().splitlines() if not line.startswith("--")]
    revision = re.search(r"alembic_version\" VALUES\('(\w+)", "".join(schema))[1]
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    migrate = f"""
import anyio.to_thread
from prefect.server.database.alembic_commands import alembic_upgrade
anyio.run(anyio.to_thread.run_sync, alembic_upgrade, {revision!r})
"""
    assert start("-c", migrate).finish()[0] == 0
    with closing(sqlite3.connect(tmp_path / "prefect.db")) as database:
        built = list(database.iterdump())

    def words(statements):
        """The order of a table's constraints varies from one migration run to the next."""
        return sorted(sorted(re.findall(r"\w+", statement)) for statement in statements)

    assert words(built) == words(schema)
