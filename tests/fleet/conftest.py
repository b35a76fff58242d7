import pytest

from tests.support.repos import make_repo


@pytest.fixture
def repos(tmp_path):
    """Makes repositories with these names, and returns their paths."""

    def make(*names, **files):
        files = {"app.py": "RATE = 1\n"} | files
        return [str(make_repo(tmp_path / "repos" / name, files)) for name in names]

    return make
