"""One Prefect server for a whole test session."""

import pytest

from nightloom.embedded import prefect_server


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """In-process flows and subprocesses find this server through the environment.

    Ask for task runs with `read_task_runs`, after `EventsWorker.drain_all()` for in-process flows.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_API_URL", "")
        patch.setenv("NIGHTLOOM_HOME", str(tmp_path_factory.mktemp("prefect")))
        with prefect_server() as server:
            server.wait_until_ready()
            yield server
