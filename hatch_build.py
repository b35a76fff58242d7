"""Refuse to build from a checkout whose links to flows/ and tasks/ are missing."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class RequireLinks(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for name in ("flows", "tasks"):
            if not Path(self.root, "src", "nightloom", name, "__init__.py").is_file():
                raise RuntimeError(
                    f"src/nightloom/{name} must be a symbolic link to {name}/. "
                    "Clone with `git clone -c core.symlinks=true`, and copy all three folders."
                )
