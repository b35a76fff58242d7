"""Where Nightloom keeps things on this machine."""

import os
from pathlib import Path


def home_folder() -> Path:
    return Path(os.environ.get("NIGHTLOOM_HOME") or "~/.nightloom").expanduser().resolve()


def config_file() -> Path:
    return home_folder() / "config.yml"


def work_folder() -> Path:
    return home_folder() / "work"


def store_location() -> str:
    return os.environ.get("NIGHTLOOM_STORE") or str(home_folder() / "store")
