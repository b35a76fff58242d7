"""Finds the changes that alter what a job's checks mean."""

import re
import tomllib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from nightloom.workspace.check_reach import Reach, package_json, table
from nightloom.workspace.diff import Diff, Edit


class Tool(NamedTuple):
    files: str = ""
    """Patterns for the names of its own configuration files."""
    sections: str = ""
    """Patterns for its sections in shared files, besides those under its name."""


_TOOLS = {
    "pytest": Tool("pytest.ini .pytest.ini pytest.toml .pytest.toml", "tool:pytest coverage*"),
    "unittest": Tool(),
    "coverage": Tool(".coveragerc", "coverage:*"),
    "tox": Tool("tox.ini tox.toml", "tox:* testenv*"),
    "nox": Tool("noxfile.py"),
    "ruff": Tool("ruff.toml .ruff.toml"),
    "flake8": Tool(".flake8"),
    "pylint": Tool("pylintrc .pylintrc", "pylint.*"),
    "mypy": Tool("mypy.ini .mypy.ini", "mypy-*"),
    "pyright": Tool("pyrightconfig.json"),
    "black": Tool(),
    "isort": Tool(".isort.cfg"),
    "poe": Tool(),
    "pre-commit": Tool(".pre-commit-config.yaml"),
    "just": Tool("justfile Justfile .justfile"),
    "task": Tool("Taskfile.y*ml"),
    "jest": Tool("jest.config.*"),
    "vitest": Tool("vitest.config.* vitest.workspace.*"),
    "mocha": Tool(".mocharc*"),
    "ava": Tool("ava.config.*"),
    "playwright": Tool("playwright.config.*"),
    "eslint": Tool("eslint.config.* .eslintrc* .eslintignore", "eslintConfig eslintIgnore"),
    "prettier": Tool(".prettierrc* prettier.config.* .prettierignore"),
    "biome": Tool("biome.json*"),
    "tsc": Tool("tsconfig*.json"),
    "golangci-lint": Tool(".golangci.*"),
    "clippy": Tool("clippy.toml .clippy.toml", "lints"),
    "rake": Tool("Rakefile"),
    "rspec": Tool(".rspec"),
    "rubocop": Tool(".rubocop*.yml"),
    "phpunit": Tool("phpunit.xml*"),
    "shellcheck": Tool(".shellcheckrc"),
}
# Tools that run others, by commands in files that are not followed.
_RUNNERS = {"tox", "nox", "just", "task", "poe", "hatch", "pdm", "py.test"}

_PYTEST_HOOK = re.compile(
    r"^(?:def pytest_(?:collect|ignore_collect|pycollect|runtest|pyfunc|sessionfinish|cmdline"
    r"|report_teststatus|load_initial)|collect_ignore).*(?:\n[ \t)\]].*|\n(?=\n))*"
    r"|\b(?:os\._exit|sys\.exit|pytest\.exit)\(|\bconfig\.(?:option\.\w+|args) *=(?!=)",
    re.MULTILINE,
)
# In these files, only what matches has a say in the checks.
_SWITCHES = {
    "conftest.py": _PYTEST_HOOK,
    ".npmrc": re.compile(r"^[ \t]*(?:script-shell|node-options).*", re.MULTILINE),
    "pom.xml": re.compile(r"<(?:skipTests|maven\.test\.skip|testFailureIgnore)>[^<]*"),
    "build.gradle*": re.compile(r"\bignoreFailures\b.*|\btest\.enabled\b.*"),
    "Cargo.toml": re.compile(r"^(?:autotests|test|doctest|harness) *= *false", re.MULTILINE),
    "config.toml": re.compile(r"^\[target\..*\n(?:[^\[\n].*\n)*runner *=.*", re.MULTILINE),
}
_LOADED_BY_PYTHON = ("sitecustomize", "usercustomize")
_ON_PATH = re.compile(r"\.?venv(/bin(/.*)?)?|node_modules(/\.bin(/.*)?)?")


def changed_checks(diff: Diff, commands: Sequence[str]) -> dict[str, str]:
    """What is wrong, by path."""
    if not commands:
        return {}
    reach = Reach(diff, commands)
    words = reach.words | ({"pytest"} if reach.words & _RUNNERS else set())
    tools = {name: tool for name, tool in _TOOLS.items() if name in words}
    problems = {edit.path: _problem(edit, reach, tools) for edit in diff.edits}
    return {path: problem for path, problem in problems.items() if problem}


def _problem(edit: Edit, reach: Reach, tools: dict[str, Tool]) -> str | None:
    own_files = " ".join(tool.files for tool in tools.values())
    if edit.path in reach.files or _matches(edit.name, own_files):
        return "defines the job's checks and was changed"
    is_on_path = _ON_PATH.fullmatch(edit.path)
    if is_on_path or (edit.before is None and _shadows(edit.path, [*tools, *_LOADED_BY_PYTHON])):
        return "would replace or hook the program that runs the checks"
    for name, switch in _SWITCHES.items():
        if fnmatchcase(edit.name, name) and _found(switch, edit.after) - _found(
            switch, edit.before
        ):
            return "changes how tests are collected, run or judged"
    watched = " ".join(f"{name} {tool.sections}" for name, tool in tools.items())
    before, after = _sections(edit.name, edit.before), _sections(edit.name, edit.after)
    for section in sorted(before.keys() | after.keys()):
        is_script = section.startswith("scripts.") and section[8:] in reach.package_scripts
        if (is_script or _matches(section, watched)) and before.get(section) != after.get(section):
            return f"defines the job's checks in `{section}`, which was changed"
    return None


def _shadows(path: str, modules: Sequence[str]) -> bool:
    module = re.sub(r"(/__init__|/__main__)?\.py$", "", path.removeprefix("src/"))
    return path.endswith(".py") and module in modules


def _sections(name: str, text: str | None) -> dict[str, Any]:
    """A shared configuration file by the tool, or the script, that each part is for."""
    if text is None:
        return {}
    if name == "package.json":
        package = package_json(text)
        return package | {
            f"scripts.{key}": value for key, value in table(package, "scripts").items()
        }
    if name in ("setup.cfg", "tox.ini"):
        parts = re.split(r"(?m)^\[(.+)\].*", re.sub(r"(?m)^[ \t]*[#;].*", "", text))
        return {title: body.split() for title, body in zip(parts[1::2], parts[2::2], strict=True)}
    if name not in ("pyproject.toml", "Cargo.toml"):
        return {}
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError):
        return {}
    plugins = table(table(document, "project"), "entry-points").get("pytest11")
    return table(document, "tool") | {"lints": document.get("lints"), "tool:pytest": plugins}


def _found(pattern: re.Pattern[str], text: str | None) -> set[str]:
    return {" ".join(match.split()) for match in pattern.findall(text or "")}


def _matches(name: str, patterns: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())
