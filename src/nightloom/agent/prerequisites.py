"""Stops a job whose checks lack what no patch can install, before the model is paid to fail."""

import re
import shlex
from collections.abc import Iterable

from nightloom.errors import SetupFailed
from nightloom.session.entries.lifecycle import CheckRun
from nightloom.workspace.requirements import command_to_install
from nightloom.workspace.workspace import Workspace

_NO_PROGRAM = re.compile(r"^(?:ba)?sh: (?:[\w ]+: )?([\w.+-]+): (?:command )?not found$", re.M)
_NO_MODULE = re.compile(
    r"^(?:(?:E +)?ModuleNotFoundError|\S*python[\d.]*): No module named '?(\w+)'?$", re.M
)
# These install what the repository declares, so a patch can change what they find.
_INSTALLS = re.compile(r"\b(?:uv run|uv sync|hatch|tox|nox|install)\b")
_MAX_MODULES = 10


def require_installed(checks: Iterable[CheckRun], workspace: Workspace) -> None:
    for check in checks:
        if check.exit_code == 127 and (missing := _NO_PROGRAM.search(check.output)):
            example = command_to_install(missing[1], workspace) or _example_for(check)
            raise _lacking(check, missing[1], example, "put it on PATH")
        modules = [] if _INSTALLS.search(check.command) else _NO_MODULE.findall(check.output)
        for module in list(dict.fromkeys(modules))[:_MAX_MODULES]:
            setup = command_to_install(module, workspace)
            if setup or module == "pytest":
                what, example = f"the Python module {module}", setup or _example_for(check)
                raise _lacking(check, what, example, "activate an environment that has it")


def _example_for(check: CheckRun) -> str:
    return "pip install -e . pytest" if "pytest" in check.command else "npm ci"


def _lacking(check: CheckRun, what: str, setup: str, other_fix: str) -> SetupFailed:
    return SetupFailed(
        f"The check `{check.command}` needs {what}, which a fresh checkout lacks: "
        f"install it with `setup`, as in --set setup={shlex.quote(setup)}, or {other_fix}."
    )
