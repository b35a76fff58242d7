"""Finds test cases and their skip markers in source files, by each language's conventions."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

# Closing marks are optional, so that a missing one costs one pass and not one for each opening.
_STRING = r'"(?:\\.|[^"\\\n])*+"?|\'(?:\\.|[^\'\\\n])*+\'?'
_HASH_COMMENTS = rf'(?s:""".*?"""|\'\'\'.*?\'\'\')|(?P<string>{_STRING})|#.*'
_SLASH_COMMENTS = rf"(?P<string>{_STRING}|`[^`]*`)|//(?!go:build).*|(?s:/\*.*?(?:\*/|\Z))"
_TITLE = r"""(?P<quote>["'`])(?P<name>.{,500}?)(?P=quote)"""


class Language(NamedTuple):
    paths: str
    """The files that a test runner would collect."""
    comments: str
    case: str
    skip: str
    """Markers for one case. Those in the group `wide` may silence others too."""


_LANGUAGES = (
    Language(
        r"(test[^/]*|[^/]*_tests?|conftest)\.py",
        _HASH_COMMENTS,
        r"^[ \t]*(?:async )?def (?P<name>test\w*)",
        r"(?P<wide>^pytestmark\b[^=\n]*=[\s\[(]*[\w.]*(?:skip|xfail)|\b__test__ *= *False)"
        r"|@(?:\w+\.)*(?:skip|xfail|expectedFailure)|\bmark\.(?:skip|xfail)"
        r"|\b(?:pytest\.(?:skip|xfail|importorskip)|skipTest)\(|raise [\w.]*SkipTest"
        r"|(?<![\w.])(?:skip|xfail)\(",
    ),
    Language(
        r"([^/]*[._-](test|spec)|test(-[^/]*)?|(__tests__|test)/.*)\.[cm]?[jt]sx?",
        _SLASH_COMMENTS,
        rf"(?<![\w.])[xf]?(?:it|test)(?:\.\w+)*(?:\([^()]*\))?\(\s*{_TITLE}",
        r"(?P<wide>\b(?:it|test|describe|suite)\.only\b|(?<![\w.])f(?:it|describe)\(\s*['\"`]"
        r"|\b(?:describe|suite)\.(?:skip|todo)|\bxdescribe\()"
        r"|\b(?:it|test|t|this|ctx)(?:\.concurrent)?\.(?:skip|todo|fixme|fail(?:s|ing)\b)"
        r"|\bx(?:it|test)\(|[{,]\s*(?:skip|todo): *(?:true|['\"])",
    ),
    Language(
        r"[^/]*_test\.go",
        _SLASH_COMMENTS,
        r"^func (?:\([^)]*\) )?(?P<name>(?:Test(?!Main\b)|Fuzz|Example)\w*)",
        r"(?P<wide>^//go:build .*|^func TestMain\b(?!(?s:.*)\.Run\b))|\b[tbf]\.Skip(?:f|Now)?\(",
    ),
    Language(
        r"[^/]*\.rs",
        _SLASH_COMMENTS,
        r"#\[(?:\w+::)*(?:test|rstest)\b[^\]]{,500}\](?:\s*#\[[^\]]{,500}\]){,50}+"
        r"\s*(?:pub |async )*fn (?P<name>\w+)",
        r"#\[(?:cfg_attr\([^\]]{,200})?ignore\b",
    ),
    Language(
        r"(test/.*|[^/]*Tests?)\.(java|kt)",
        _SLASH_COMMENTS,
        r"@(?:Parameterized|Repeated)?Test\b(?s:.{,1000}?)\b(?:void|fun) (?P<name>\w+|`[^`]*`)",
        r"@(?:[\w.]+\.)?(?:Disabled|Ignore\b)|\bassume(?:True|False|That)\(|\benabled *= *false",
    ),
    Language(
        r"([^/]*_(spec|test)|test_[^/]*)\.rb",
        _HASH_COMMENTS,
        r"^[ \t]*(?:def |x?(?:it|specify|test|scenario)[ (]+)(?P<name>test_\w+|\".*?\"|'.*?')",
        r"(?P<wide>^[ \t]*(?:x(?:describe|context)|f(?:it|describe|context))\b)"
        r"|^[ \t]*(?:skip|pending|xit|xspecify|xscenario)\b(?! *=)|, *(?::skip\b|skip:)",
    ),
)
_LONGEST_LINE = 500
_PYTHON_SCOPE = re.compile(r"^(?:class (\w+)(\([^)])?|def |async def )", re.MULTILINE)
_HOLLOW_PYTHON = re.compile(
    r"\([^)]*\)[^:]*:\s*(?:(?:pass|\.\.\.|assert True)\s*$|return(?: None)? *(?:\n|$))"
)
_HOLLOW_BRACES = re.compile(r"[^{}]*\{\s*(?:\}|return;?\s*\n)")


@dataclass(eq=False)
class Case:
    path: str
    name: str
    body: str
    skips: int = 0

    @property
    def is_hollow(self) -> bool:
        """Whether it ends before it can test anything."""
        if self.path.endswith(".py"):
            return _HOLLOW_PYTHON.match(self.body) is not None
        return _HOLLOW_BRACES.match(self.body) is not None and not self.path.endswith(".rb")


@dataclass
class Suite:
    """The tests of one file."""

    cases: list[Case] = field(default_factory=list)
    skips: int = 0
    """Markers that belong to no one case."""


def read_suite(path: str, text: str | None) -> Suite:
    language = next(
        (each for each in _LANGUAGES if re.search(rf"(^|/)({each.paths})$", path)), None
    )
    if language is None or text is None:
        return Suite()
    text = re.sub(language.comments, lambda match: match["string"] or "", text.replace("\r", ""))
    heads = list(re.finditer(language.case, text, re.MULTILINE))
    if path.endswith(".py"):
        heads = _collected_by_python(text, heads)
    starts = [head.start() for head in heads]
    ends = [
        _end_of(text, head, limit)
        for head, limit in zip(heads, [*starts[1:], len(text)], strict=False)
    ]
    suite = Suite(
        [
            Case(path, head["name"], text[head.end() : end])
            for head, end in zip(heads, ends, strict=True)
        ]
    )
    for marker in re.finditer(language.skip, text, re.MULTILINE):
        index = bisect_right(starts, marker.start()) - 1
        inside = index >= 0 and marker.start() < ends[index]
        decorates = not inside and index + 1 < len(heads) and _decorates(text, marker)
        owned = (inside or decorates) and not marker.groupdict().get("wide")
        (suite.cases[index + decorates] if owned else suite).skips += 1
    return suite


def _decorates(text: str, marker: re.Match[str]) -> bool:
    line = _line_up_to(text, marker)
    return line.lstrip().startswith(("@", "#[")) or "marks=" in line


def _line_up_to(text: str, match: re.Match[str]) -> str:
    before = text[max(0, match.start() - _LONGEST_LINE) : match.start()]
    return before.rpartition("\n")[2] + match[0]


def _end_of(text: str, head: re.Match[str], limit: int) -> int:
    """A case ends at the first line that is indented no deeper and does not close a bracket."""
    line = _line_up_to(text, head)
    depth = len(line) - len(line.lstrip(" \t"))
    outdent = re.compile(rf"\n[ \t]{{,{depth}}}[^\s)\]{{}}]").search(text, head.end(), limit)
    return outdent.start() if outdent else limit


def _collected_by_python(text: str, heads: list[re.Match[str]]) -> list[re.Match[str]]:
    """Methods count only in a class that is named for tests or inherits from one."""
    scopes = list(_PYTHON_SCOPE.finditer(text))
    starts = [scope.start() for scope in scopes]

    def is_collected(head: re.Match[str]) -> bool:
        index = bisect_right(starts, head.start()) - 1
        if index < 0 or starts[index] == head.start():
            return True
        name, bases = scopes[index].groups()
        return bool(bases or re.search("^Test|Tests$|Mixin|Base", name or ""))

    return list(filter(is_collected, heads))
