"""Every test gets a home of its own, no credentials, and no telemetry."""

import os

import pytest
from hypothesis import settings

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

OUTSIDE_SETTINGS = ("ANTHROPIC_", "OPENAI_", "GEMINI_", "HINDSIGHT_", "GITHUB_", "GITLAB_")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    for name in os.environ:
        if name.startswith(OUTSIDE_SETTINGS) or name == "NIGHTLOOM_STORE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("NIGHTLOOM_HOME", str(folder))
    return folder
