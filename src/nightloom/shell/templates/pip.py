#!/usr/bin/env python3
"""pip for the current Python, installing only into places that are private."""

import os
import sys
from importlib.util import find_spec

if __name__ == "__main__":
    arguments = sys.argv[1:]
    has_place = any(word.startswith(("-t", "--target", "--prefix", "--root")) for word in arguments)
    if sys.prefix == sys.base_prefix and "install" in arguments and not has_place:
        os.environ.update(PIP_USER="1", PIP_BREAK_SYSTEM_PACKAGES="1")
    if find_spec("pip"):
        os.execv(sys.executable, [sys.executable, "-m", "pip", *arguments])
    # Environments made by uv have no pip, but the Python that they were made from has.
    base = os.path.realpath(sys.executable)
    os.execv(base, [base, "-m", "pip", "--python", sys.executable, *arguments])
