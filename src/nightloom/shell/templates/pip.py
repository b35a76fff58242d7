#!/usr/bin/env python3
"""pip for the first Python on PATH, even if it has none: another's pip would install elsewhere."""

import os
import sys
from importlib.util import find_spec

if __name__ == "__main__":
    arguments = sys.argv[1:]
    if find_spec("pip"):
        os.execv(sys.executable, [sys.executable, "-m", "pip", *arguments])
    # Environments made by uv have no pip, but the Python that they were made from has.
    base = os.path.realpath(sys.executable)
    os.execv(base, [base, "-m", "pip", f"--python={sys.executable}", *arguments])
