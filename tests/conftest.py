"""Every test gets a home of its own, no credentials, and no telemetry."""

import os
import tempfile

import pytest
from hypothesis import settings

from nightloom.store import open_store

_prefect_home = tempfile.TemporaryDirectory(prefix="prefect-")
os.environ.update(
    PREFECT_HOME=_prefect_home.name,
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

pytest_plugins = [
    "tests.support.prefect_server",
    "tests.support.runs",
    "tests.support.services.fixtures",
]

OUTSIDE_SETTINGS = (
    *("ANTHROPIC_", "OPENAI_", "GEMINI_", "HINDSIGHT_"),
    *("GH_", "GITHUB_", "GITLAB_", "CI_SERVER_", "GITEA_", "FORGEJO_"),
)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    for name in os.environ:
        if name.startswith(OUTSIDE_SETTINGS) or name == "NIGHTLOOM_STORE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("NIGHTLOOM_HOME", str(folder))
    return folder


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.services)])
def store(request):
    """Each kind of store, as the one that commands use."""
    if request.param == "s3":
        request.getfixturevalue("s3_store")
    return open_store()
