import pytest

from nightloom.shell.sandbox import Sandbox
from tests.support.shells import Bench, name_of, sandboxes


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as made:
        yield made


@pytest.fixture(params=sandboxes(), ids=name_of)
def confined(request, tmp_path):
    with Bench(tmp_path, request.param) as made:
        yield made


@pytest.fixture(params=[sandboxes()[0], Sandbox("none")], ids=name_of)
def either(request, tmp_path):
    """With the best sandbox, and with none."""
    with Bench(tmp_path, request.param) as made:
        yield made


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    (folder := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder
