"""The closing summary, and refusals."""

import shlex
import sys
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from nightloom.errors import NightloomError
from nightloom.figures import counted
from nightloom.outcomes import Outcome
from nightloom.secrets import Secrets
from nightloom.session.entries.lifecycle import Patch
from nightloom.session.excerpts import one_line, printable
from nightloom.session.log import SessionLog
from nightloom.session.result import Result
from nightloom.wording.results import CHECK_WORDS, effort, memory_warning

MOST_FILES = 20
CHECK_COLOURS = {True: "green", False: "red", None: "dim"}


def print_refusal(error: NightloomError, *, as_json: bool) -> None:
    message = printable(Secrets.from_environment().mask(str(error)))
    print(f"nightloom: {message}", file=sys.stderr)
    if as_json:
        print(Result(outcome=error.outcome, message=message).model_dump_json(indent=2))


def print_result(result: Result, log: SessionLog, *, as_json: bool) -> None:
    console = Console(stderr=as_json, soft_wrap=True)
    for line in _summary(result, log):
        console.print(line)
    if as_json:
        print(result.model_dump_json(indent=2))


def _summary(result: Result, log: SessionLog) -> Iterator[Text]:
    colour = "bold red" if result.exit_code else "bold green"
    yield Text.assemble("\n", (result.outcome, colour), "  ", printable(result.message))
    yield from _diffstat(log.latest(Patch))
    for check in result.checks:
        before, after = (
            (CHECK_WORDS[ran], CHECK_COLOURS[ran]) for ran in (check.before, check.after)
        )
        yield Text.assemble("  ", before, " → ", after, "  ", one_line(check.command, 200))
    if result.left_out:
        names = one_line(", ".join(result.left_out), 300)
        yield Text(f"  Uncommitted changes were left out: {names}", "yellow")
    if warning := memory_warning(result):
        yield Text(f"  {warning}", "yellow")
    yield Text(f"  {effort(result)}", "dim")
    yield Text()
    for purpose, command in _next_commands(result):
        yield Text.assemble(f"{purpose:<10}", (command, "cyan"))


def _diffstat(patch: Patch | None) -> Iterator[Text]:
    files = patch.files if patch else ()
    width = max((len(file.path) for file in files[:MOST_FILES]), default=0)
    for file in files[:MOST_FILES]:
        name = f"  {one_line(file.path, 200):<{width}}  "
        yield Text.assemble(name, (f"+{file.added}", "green"), " ", (f"-{file.removed}", "red"))
    if len(files) > MOST_FILES:
        yield Text(f"  and {counted(len(files) - MOST_FILES, 'more file')}")


def _next_commands(result: Result) -> Iterator[tuple[str, str]]:
    if result.files_changed:
        yield "Review:", f"nightloom diff {result.session}"
    if result.pull_request:
        yield "Merge:" if result.outcome.has_accepted_patch else "See:", result.pull_request
    elif result.branch and result.repo:
        yield "Merge:", shlex.join(["git", "-C", result.repo, "merge", result.branch])
    if result.exit_code or not result.files_changed:
        yield "Read:", f"nightloom show {result.session}"
    if not result.outcome.is_final:
        yield "Go on:", f"nightloom resume {result.session}"
    elif result.exit_code and result.outcome is not Outcome.ALREADY_RED:
        yield "Go on:", f'nightloom resume {result.session} --say "..."'
