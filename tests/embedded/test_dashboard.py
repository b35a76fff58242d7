import socket

import httpx
import pytest

from nightloom.cli.dashboard import dashboard
from nightloom.errors import BadInput

DASHBOARD = "from nightloom.cli.dashboard import dashboard; dashboard(port=0)"


def test_the_dashboard_shows_a_run_that_started_first_and_outlives_it(start, start_flow):
    run = start_flow()
    run.reach_the_middle()
    viewer = start("-c", DASHBOARD)
    url, password = (viewer.stdout.readline().split()[-1] for _ in range(2))
    assert run.finish() == (0, "")

    with httpx.Client(base_url=url, trust_env=False, timeout=30, follow_redirects=True) as http:
        assert "<script" in http.get("/", headers={"accept": "text/html"}).text
        assert http.get("/ui-settings").json()["api_url"] == "/api"
        assert http.post("/api/flow_runs/filter").status_code == 401
        runs = http.post("/api/flow_runs/filter", auth=tuple(password.split(":"))).json()
        assert "the whole job" in [run["name"] for run in runs]
        viewer.terminate()
        assert viewer.finish() == (0, "")


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BadInput, match="--port"):
        dashboard(taken.getsockname()[1])
