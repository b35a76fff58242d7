"""The page that GitHub Actions shows for a step."""

import os
from pathlib import Path

from nightloom.errors import NightloomError


def write_step_summary(markdown: str) -> None:
    """Does nothing outside a workflow."""
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    try:
        with Path(path).open("a", encoding="utf-8") as summary:
            summary.write(f"{markdown}\n")
    except OSError as error:
        raise NightloomError(
            f"Cannot write {path} ({error.strerror}): mend or unset GITHUB_STEP_SUMMARY."
        ) from error
