"""Stops a job whose checks lack what no patch can install, before the model is paid to fail."""

import re
import shlex
from collections.abc import Iterable, Sequence

from nightloom.errors import SetupFailed
from nightloom.session.entries.lifecycle import CheckRun
from nightloom.workspace.requirements import command_to_install
from nightloom.workspace.workspace import Workspace

_NO_PROGRAM = re.compile(r"^(?:ba)?sh: (?:[\w ]+: )?([\w.+-]+): (?:command )?not found$", re.M)
_NO_MODULE_TO_RUN = re.compile(r"^\S*python[\d.]*: No module named '?(\w+)'?$", re.M)
_NO_MODULE_TO_IMPORT = re.compile(r"^(?:E +)?ModuleNotFoundError: No module named '?(\w+)'?$", re.M)
_ABOUT_IMPORTS = {"import", "imports", "importerror", "modulenotfounderror"}
# These install what the repository declares, so a patch can change what they find.
_INSTALLS = re.compile(r"\b(?:uv run|uv sync|hatch|tox|nox|install)\b")
_MAX_MODULES = 10


def require_installed(
    checks: Iterable[CheckRun], workspace: Workspace, task: Sequence[str]
) -> None:
    for check in checks:
        if check.exit_code == 127 and (missing := _NO_PROGRAM.search(check.output)):
            example = command_to_install(missing[1], workspace) or _example_for(check)
            raise _lacking(check, missing[1], example, "put it on PATH")
        for module in _missing_modules(check, task)[:_MAX_MODULES]:
            setup = command_to_install(module, workspace)
            if setup or module == "pytest":
                what, example = f"the Python module {module}", setup or _example_for(check)
                raise _lacking(check, what, example, "activate an environment that has it")


def _missing_modules(check: CheckRun, task: Sequence[str]) -> list[str]:
    """Without the imports that the task may be meant to remove or mend."""
    if check.passed or _INSTALLS.search(check.command):
        return []
    words = set(re.findall(r"\w+", " ".join(task).lower()))
    imported = [] if words & _ABOUT_IMPORTS else _NO_MODULE_TO_IMPORT.findall(check.output)
    unrelated = (module for module in imported if module.lower() not in words)
    return list(dict.fromkeys([*_NO_MODULE_TO_RUN.findall(check.output), *unrelated]))


def _example_for(check: CheckRun) -> str:
    return "pip install -e . pytest" if "pytest" in check.command else "npm ci"


def _lacking(check: CheckRun, what: str, setup: str, other_fix: str) -> SetupFailed:
    return SetupFailed(
        f"The check `{check.command}` needs {what}, which a fresh checkout lacks: "
        f"install it with `setup`, as in --set setup={shlex.quote(setup)}, or {other_fix}."
    )
