"""Follows a job's commands through scripts and make targets, without running them."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from nightloom.workspace.diff import Diff

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")

_WORD = re.compile(r"[\w@./+:*-]+")
_SEPARATOR = re.compile(r"(&&|\|\||[;|\n`]|\$\()")
_SHELLS = re.compile(r"(ba|z|da|k)?sh|source|\.")
_INTERPRETERS = re.compile(r"python[\d.]*|PYTHON|node|tsx|ts-node|ruby|perl|php|run|bun")
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun", "turbo", "npm-run-all", "run-s", "run-p"}
_INSTALL_HOOKS = ("install", "prepare")
_PREFIXES = re.compile(r"(\s*(\w+=\S*|[!({@-]|(env|exec|time|then|do|if|timeout \S+) ))*")
_CHECKING = re.compile(
    r"(?<![a-z])(run)?(check|test|verif|validat|lint|ci\b|smoke|grade|assert)", re.IGNORECASE
)
_MAKE_RULE = re.compile(r"^([^\s:=#][^:=\n]*)::?(?!=)(.*)((?:\n(?:\t.*|(?=\n)))*)", re.MULTILINE)
_MAKE_VARIABLE = re.compile(r"^(\w+)\s*[:?+]*=\s*(.*)", re.MULTILINE)
_MAX_DEPTH = 8


class Reach:
    """What the commands lead to in the repository as it was before the patch."""

    def __init__(self, diff: Diff, commands: Sequence[str]) -> None:
        self.words: set[str] = set()
        """Every word of every command reached, which says what tools are in use."""
        self.files: set[str] = set()
        """Scripts and makefiles that define a check."""
        self.package_scripts: set[str] = set()
        self._diff = diff
        self._followed: set[tuple[str, str]] = set()
        for command in commands:
            self._follow(command, ".", 0)

    def _follow(self, script: str, folder: str, depth: int) -> None:
        if depth > _MAX_DEPTH or (script, folder) in self._followed:
            return
        self._followed.add((script, folder))
        script = re.sub(r"(?m)^[ \t]*#.*", "", script.replace("\\\n", " "))
        pieces = ["", *_SEPARATOR.split(script), ""]
        for before, command, after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
            words = _WORD.findall(_PREFIXES.sub("", command, count=1))
            self.words.update(words, map(posixpath.basename, words))
            if words[:1] == ["cd"] and len(words) > 1:
                folder = _join(folder, words[1])
            output_is_judged = after == "|" or before in ("$(", "`")
            for text, where in (
                *self._scripts(words, folder, output_is_judged),
                *self._recipes(words, folder),
                *self._package_scripts(words, folder),
            ):
                self._follow(text, where, depth + 1)

    def _scripts(
        self, words: list[str], folder: str, output_is_judged: bool
    ) -> Iterator[tuple[str, str]]:
        """A program that a check runs may be the very thing to fix, so its name decides."""
        for runner, word in _executed(words):
            path = self._existing(folder, word)
            if path is None:
                continue
            text = self._diff.read_before(path)
            is_shell = bool(
                _SHELLS.fullmatch(runner) or path.endswith(".sh") or re.match(r"#!.*sh\b", text)
            )
            is_test = re.fullmatch(r"test_.*\.py|.*[._](test|spec)\.\w+", posixpath.basename(path))
            if (_CHECKING.search(path) and not is_test) or (is_shell and not output_is_judged):
                self.files.add(path)
                yield (text if is_shell else " ".join(_WORD.findall(text))), folder

    def _existing(self, folder: str, word: str) -> str | None:
        paths = (
            _join(folder, word),
            _join(".", word),
            _join(folder, word.replace(".", "/") + ".py"),
        )
        return next((path for path in paths if path in self._diff.files_before), None)

    def _recipes(self, words: list[str], folder: str) -> Iterator[tuple[str, str]]:
        if not {"make", "gmake", "MAKE"} & set(words):
            return
        options = dict(pairwise(words))
        folder = _join(folder, options.get("-C", "."))
        paths = [
            _join(folder, name) for name in ([options["-f"]] if "-f" in options else MAKEFILES)
        ]
        if self._diff.files_before.isdisjoint(paths):
            return
        text = "\n".join(map(self._diff.read_before, paths))
        for line in re.findall(r"(?m)^[-s]?include (.*)", text):
            included = [_join(folder, name) for name in line.split()]
            paths += included
            text = "\n".join([text, *map(self._diff.read_before, included)])
        self.files.update(paths)
        yield from ((recipe, folder) for recipe in _recipes_of(text, words))

    def _package_scripts(self, words: list[str], folder: str) -> Iterator[tuple[str, str]]:
        if _PACKAGE_MANAGERS.isdisjoint(words):
            return
        self.package_scripts.update(
            prefix + name for name in _INSTALL_HOOKS for prefix in ("", "pre", "post")
        )
        for place in {folder, *(_join(folder, word) for word in words)}:
            if (path := _join(place, "package.json")) not in self._diff.files_before:
                continue
            scripts = table(package_json(self._diff.read_before(path)), "scripts")
            for name in set(words) & set(scripts):
                for hook in (f"pre{name}", name, f"post{name}"):
                    self.package_scripts.add(hook)
                    yield str(scripts.get(hook, "")), place


def package_json(text: str | None) -> dict[str, Any]:
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def table(document: dict[str, Any], key: str) -> dict[str, Any]:
    value = document.get(key)
    return value if isinstance(value, dict) else {}


def _executed(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each word that may be a program being run, with what runs it."""
    if words and "/" in words[0]:
        yield "", words[0]
    for position, word in enumerate(words):
        runner = word if position == 0 or word != "." else ""
        runner = posixpath.basename(runner)
        if _SHELLS.fullmatch(runner) or _INTERPRETERS.fullmatch(runner):
            rest = words[position + 1 :]
            program = next((each for each in rest if not each.startswith("-")), None)
            if program and rest[0] not in ("-n", "--check"):
                yield runner, program


def _recipes_of(makefile: str, words: list[str]) -> Iterator[str]:
    makefile = makefile.replace("\\\n", " ")
    variables: dict[str, str] = dict(_MAKE_VARIABLE.findall(makefile))
    for _ in range(2):
        makefile = re.sub(r"\$[({](\w+)[)}]", lambda use: variables.get(use[1]) or use[1], makefile)
    rules = [
        (set(names.split()), needs, recipe) for names, needs, recipe in _MAKE_RULE.findall(makefile)
    ]
    rules = [rule for rule in rules if not any(name.startswith(".PHONY") for name in rule[0])]
    wanted = set(words)
    if rules and all(names.isdisjoint(wanted) for names, _, _ in rules):
        wanted |= rules[0][0]
    while due := [rule for rule in rules if rule[0] & wanted]:
        rules = [rule for rule in rules if not rule[0] & wanted]
        for _, needs, recipe in due:
            wanted.update(needs.split())
            yield needs.partition(";")[2] + recipe


def _join(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))
