"""A pytest plugin. Each server starts when a test first needs it, and serves the whole run."""

import os

import pytest

from tests.support.services import programs
from tests.support.services.gitea import running_gitea
from tests.support.services.hindsight import running_hindsight
from tests.support.services.llama import running_llama_server
from tests.support.services.minio import running_minio
from tests.support.services.postgres import running_postgres
from tests.support.services.prefect import running_prefect


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A real-service test that skips has shown nothing, so it fails."""
    report = yield
    if report.skipped and item.get_closest_marker("services"):
        report.outcome = "failed"
        report.longrepr = f"A test marked `services` may not be skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def program():
    return programs.program


@pytest.fixture(scope="session")
def minio():
    with running_minio() as server:
        yield server


@pytest.fixture
def s3_store(minio, monkeypatch):
    """Makes a new bucket the store of this test and of the processes that it starts."""
    location = f"s3://{minio.create_bucket()}/nightloom"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in (minio.environment | {"NIGHTLOOM_STORE": location}).items():
        monkeypatch.setenv(name, value)
    return location


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def prefect_on_postgres(postgres):
    with running_prefect(postgres) as server:
        yield server


@pytest.fixture(scope="session")
def gitea():
    with running_gitea() as server:
        yield server


@pytest.fixture(scope="session")
def hindsight(postgres):
    with running_hindsight(postgres) as server:
        yield server


@pytest.fixture(scope="session")
def llama_server():
    with running_llama_server() as server:
        yield server
