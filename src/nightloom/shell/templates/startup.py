"""Runs as `sitecustomize` at the start of every Python, then gives way to the real one."""

import os
import sys
from contextlib import suppress


def send_installs_home() -> None:
    """Outside a virtualenv pip would write to the machine's Python, which commands may not."""
    words = getattr(sys, "orig_argv", getattr(sys, "argv", [""]))
    is_pip = (
        any(word.rpartition("/")[2] in ("pip", "pip3") for word in words[:3]) or words[0] == "-m"
    )
    has_place = any(word.startswith(("-t", "--target", "--prefix", "--python=")) for word in words)
    if is_pip and "install" in words and not has_place and sys.prefix == sys.base_prefix:
        os.environ.update(PIP_USER="1", PIP_BREAK_SYSTEM_PACKAGES="1")


if __name__ == "sitecustomize":
    send_installs_home()
    with suppress(ImportError):
        __import__("_nightloom_redirect")
    sys.path.remove(__file__.rpartition("/")[0])
    ours = sys.modules.pop(__name__)
    with suppress(ImportError):
        __import__(__name__)
    sys.modules.setdefault(__name__, ours)
