import pytest

from tests.support.hindsight_stand_in import StandIn
from tests.support.repos import make_repo


@pytest.fixture
def server():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def remember(run, server, monkeypatch):
    """Run a job whose memory is the stand-in."""
    monkeypatch.setattr("nightloom.tasks.memory.RETRY_SECONDS", 0)

    def call(script, *flags, hindsight=None, **settings):
        hindsight = {"apiUrl": server.url} | (hindsight or {})
        return run(script, *flags, memory={"backend": "hindsight"}, hindsight=hindsight, **settings)

    return call


@pytest.fixture
def namesake(tmp_path):
    """Another repository, in a folder of the same name as `repo`'s."""
    return make_repo(tmp_path / "other" / "billing", {"app.py": "RATE = 1\n"})
