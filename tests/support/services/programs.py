"""Where the installed programs and models are."""

import os
import shutil
from pathlib import Path

IS_ROOT = os.geteuid() == 0
CACHE = Path("/var/cache" if IS_ROOT else os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache")
INSTALLED = Path(os.getenv("NIGHTLOOM_TEST_SERVICES") or CACHE / "nightloom-test-services")
PART_OF = {
    "actionlint": "linters",
    "docker-compose": "linters",
    "gitea": "gitea",
    "hindsight-api": "hindsight",
    "initdb": "postgres",
    "llama-server": "llama",
    "minio": "minio",
    "postgres": "postgres",
    "psql": "postgres",
    "pg_isready": "postgres",
}


class NotInstalled(Exception):
    def __init__(self, name):
        super().__init__(f"{name} is missing: run .ci/install-services.")


def installed(relative_path):
    path = INSTALLED / relative_path
    if not path.exists():
        raise NotInstalled(path)
    return path


def program(name):
    """The path of one of our installed programs, or of a system one such as chromium."""
    if name in PART_OF:
        return str(installed(f"{PART_OF[name]}/bin/{name}"))
    if path := shutil.which(name):
        return path
    raise NotInstalled(name)
