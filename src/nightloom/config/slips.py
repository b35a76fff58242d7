"""What people type or paste into a file, and YAML or bash would then misread in silence."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import yaml

COMMANDS = {"neededIf", "setup", "verify", "keepGreen", "tokenCommand"}
NAMES = {"protect", "allow", "env", "read", "write", "includeTools", "excludeTools"}
PROSE = {"task", "bankMission", "retainMission", "retainContext"}
# Programs that write YAML wrap text at about 80 columns. An earlier break is a person's.
WRAP_COLUMN = 72

_LITERAL_IN_BASH = re.compile(
    r"""\$'(?:\\.|[^'\\])*+'|'[^']*'|"(?:\\.|\$\([^()]*\)|[^"\\])*+"|\\.|(?<!\S)#[^\n]*""",
    re.DOTALL,
)
# An apostrophe inside a word, a message, and a search for the signs themselves.
_MEANT_AS_TYPED = re.compile(
    r"\w\u2019\w"
    r"|\becho [^;&|\n]*"
    r"|\b(?:grep|rg)(?: -[\w-]+)*+ (?:[\u2013\u2014\u2018\u2019\u201c\u201d](?!\S)|\[[^]\s]+])"
)
_TYPOGRAPHY = re.compile("[\u2018\u2019\u201c\u201d\xa0]|(?<!\\S)[\u2013\u2014]")
# A line ends in an operator, a keyword or an anchor, or the next starts as no command does.
_GOES_ON = re.compile(r"(?:[&|;({]|\s(?:do|then|else|&[\w-]+))\n|\n(?:[&|;)}<>]|--?\w|-- )")
_CURLY_QUOTE = ("\u2018", "\u201c", "\u201e")
_BULLETS = ("-", "\u2022")

# The parser blames something else for these, often a line later.
_CULPRITS = {
    r"```": "this is a code fence: delete it",
    r"[ -]*([\w.]+:)?\xa0": "a no-break space stands where YAML needs a plain one: retype it",
    "\ufeff": "an invisible byte-order mark starts this line: retype it",
    r"[ -]*(\w+: +)?(\u201c|\"[^\"]*\u201d\s*$)": "YAML knows no curly quotes: type straight ones",
    r" *\w+:[^\s/]": "this may lack the space that YAML needs after a key's colon: add it",
}
_ADVICE = {
    "another document": "delete this `---`",
    "unknown escape": "put text with a backslash in single quotes",
    "Unicode character escape": "write the character itself",
}
_USUAL_ADVICE = (
    "indent with spaces, and put quotes around text that holds `: ` or starts with a symbol"
)


def explain(problem: str, line: int, rows: list[str]) -> tuple[int, str]:
    """The line to blame for a syntax error, counted from 0, and what to do there."""
    for number in range(max(0, line - 1), line + 1):
        for pattern, explanation in _CULPRITS.items():
            if re.match(pattern, rows[number]):
                return number, explanation
    advice = next((text for words, text in _ADVICE.items() if words in problem), _USUAL_ADVICE)
    return line, f"not valid YAML ({problem.removeprefix('but ')}): {advice}"


def slips_in(key: str, node: yaml.ScalarNode, rows: list[str]) -> Iterator[str]:
    """`node` is the value of `key`, or an item of it."""
    if node.value and not node.style:
        yield from _without_quotes(key, node, rows)
    if key == "env" and "=" in node.value:
        yield "`env` takes names only: set the value where Nightloom runs"
    if key in COMMANDS:
        yield from _in_command(node.value)


def lacks_colon(key: yaml.ScalarNode, rows: list[str]) -> bool:
    """In braces, `usd:5` and the `000` of `1,000` are keys without a value."""
    end: Any = key.end_mark
    return not rows[end.line][end.column : end.column + 80].lstrip().startswith(":")


def _without_quotes(key: str, node: yaml.ScalarNode, rows: list[str]) -> Iterator[str]:
    start: Any = node.start_mark
    end: Any = node.end_mark
    comment = r" (#\w+)" if key in PROSE else r" (#\d\w*)"
    if cut := re.match(comment, rows[end.line][end.column : end.column + 20]):
        fix = "put the text in quotes, or a space after the `#` of a real comment"
        yield f"YAML reads `{cut[1]}` as a comment: {fix}"
    if key and key not in PROSE and node.value.startswith(_CURLY_QUOTE):
        yield "YAML knows no curly quotes: type straight ones"
    breaks = pairwise(rows[start.line : end.line + 1])
    if key in COMMANDS | NAMES and any(_parts_items(*each) for each in breaks):
        fix = "start each item with `- ` at the same indent, or quote an item of several lines"
        yield f"YAML joins the lines of `{key}` up to here into one: {fix}"
    if key in NAMES and ", " in node.value:
        fix = "put the list in [brackets], or the name in quotes"
        yield f"YAML reads `{key}` as one name with a comma in it: {fix}"


def _parts_items(row: str, following: str) -> bool:
    """Whether the break between two rows may have been meant to end an item."""
    row, words = row.rstrip(), following.split()
    if not row or not words or len(row + words[0]) >= WRAP_COLUMN:
        return False
    return not _GOES_ON.search(f"{row}\n{words[0]} ")


def _in_command(command: str) -> Iterator[str]:
    """Each of these leaves a pattern that matches nothing, so `! grep` would always pass."""
    if "\b" in command:
        yield r"in double quotes YAML reads `\b` as a backspace: use single quotes"
    unquoted = _LITERAL_IN_BASH.sub("x", command.partition("<<")[0])
    if found := _TYPOGRAPHY.search(_MEANT_AS_TYPED.sub("x", unquoted)):
        name = unicodedata.name(found[0]).lower()
        yield f"bash takes the {name} here as a letter: type the plain sign, or quote it"
    if command.startswith(_BULLETS):
        yield "this is no command: start an item with `- `, and put quotes around `[ -f x ]`"
