"""Markdown in which other people's text stays text, on Prefect, GitHub, GitLab and Gitea.

A backslash stops markup. Forges find mentions, references and addresses in the rendered text,
where backslashes are gone, so those are split by an invisible character as well.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from nightloom.figures import counted
from nightloom.session.excerpts import head_and_tail, one_line, printable
from nightloom.session.result import Result
from nightloom.wording.results import CHECK_WORDS, effort, lines_changed

JOINER = "\N{WORD JOINER}"
LIST_CHARS = 4000
TASK_CHARS = 4000
LINE_CHARS = 500

MARKUP = re.compile(r"[\\`*_\[\]<>&|~#!$^{}]|^[-+=:/]|(?<=^\d)[.)]|(?<=\d\d)[.)](?= |$)")
REFERENCE = re.compile(
    r"[@#!~%&$](?=[\w\"./-])|:(?=//|[\w+-]+:)|\bwww(?=\.)|\bG[HL](?=-\d)|\[(?=\w+:)|^(?=/)",
    re.IGNORECASE,
)
# GitLab looks for these in the source, inside code too.
CLOSING_KEYWORD = re.compile(
    r"\b(?:clos(?=e|ing)|fi(?=x)|resol(?=v)|imple(?=ment)|reop(?=en))"
    r"(?=\w{1,8}:?\s{1,9}(?:issues?\s{1,9})?"
    r"(?:[\w./-]{0,200}[#!]\d|https?://|\w{1,30}-\d|\[\w{1,30}:))",
    re.IGNORECASE,
)


def text(value: str) -> str:
    """Words on one line, for a paragraph, a heading, a list or a table."""
    line = REFERENCE.sub(rf"\g<0>{JOINER}", _closing_nothing(" ".join(printable(value).split())))
    return MARKUP.sub(r"\\\g<0>", line)


def code(value: str) -> str:
    """A code span on one line. Pipes stay outside it, where one escape suits tables and prose."""
    pieces = re.split(r"( ?\|[ |]*)", _closing_nothing(" ".join(printable(value).split())))
    return "".join(
        piece.replace("|", r"\|") if "|" in piece else _span(piece) for piece in pieces if piece
    )


def block(value: str, language: str = "") -> str:
    """A fenced block, to stand between blank lines."""
    body = _closing_nothing(printable(value)).strip("\n")
    fence = _ticks(body, at_least=3)
    fenced = f"{fence}{language}\n{body}\n{fence}"
    # A quick action must begin its line, and Markdown takes a fence's indent off its lines.
    return " " + fenced.replace("\n", "\n ") if "\n/" in fenced else fenced


def quote(value: str) -> str:
    """Several lines of words, as a quotation."""
    paragraphs = re.split(r"\n\s*\n", _closing_nothing(printable(value).strip()))
    quoted = "\n\n".join("  \n".join(map(text, each.split("\n"))) for each in paragraphs)
    return textwrap.indent(quoted, "> ", lambda _: True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def bullets(items: Iterable[str]) -> str:
    return shortened("\n".join(f"- {item}" for item in items))


def shortened(rows: str, chars: int = LIST_CHARS) -> str:
    """A list or a table, cut between rows."""
    if len(rows) <= chars:
        return rows
    kept = rows[:chars].rpartition("\n")[0]
    left_out = rows.count("\n", len(kept))
    return f"{kept}\n\nAnd {left_out:,} more."


def receipt(result: Result, task: str | Sequence[str]) -> str:
    """What was asked, each check before and after, what changed and what it cost."""
    return "\n\n".join(_receipt(result, task if isinstance(task, str) else "\n\n".join(task)))


def _receipt(result: Result, task: str) -> Iterator[str]:
    yield f"**{result.outcome}** · {text(one_line(result.message, LINE_CHARS))}"
    yield "### Task"
    yield quote(head_and_tail(task, TASK_CHARS))
    if result.checks:
        rows = [
            (_short_code(check.command), CHECK_WORDS[check.before], CHECK_WORDS[check.after])
            for check in result.checks
        ]
        yield "### Checks"
        yield shortened(table(("Command", "Before", "After"), rows))
    if result.broken_rules:
        yield "### Rules broken"
        yield bullets(text(one_line(rule, LINE_CHARS)) for rule in result.broken_rules)
    if files := result.files_changed:
        yield f"### {counted(len(files), 'file')} changed, {lines_changed(result)}"
        yield bullets(map(_short_code, files))
    yield "### Cost"
    named = (("model", result.model), ("session", result.session))
    yield " · ".join([effort(result), *(f"{kind} {code(name)}" for kind, name in named if name)])


def _short_code(value: str) -> str:
    return code(one_line(value, LINE_CHARS))


def _span(value: str) -> str:
    ticks, pad = _ticks(value, at_least=1), " " if "`" in value else ""
    return f"{ticks}{pad}{value}{pad}{ticks}"


def _ticks(value: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", value))])


def _closing_nothing(value: str) -> str:
    return CLOSING_KEYWORD.sub(rf"\g<0>{JOINER}", value)
