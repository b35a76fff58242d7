"""A run in the terminal: a line as each repository ends, and a summary by cause."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from nightloom.figures import counted, dollars
from nightloom.fleet.causes import Cause, failures_by_cause
from nightloom.fleet.coordinator import Coordinator
from nightloom.fleet.planning import Plan
from nightloom.fleet.record import FleetResult
from nightloom.outcomes import Outcome
from nightloom.session.excerpts import one_line
from nightloom.session.result import Result
from nightloom.wording.results import effort

MOST_CAUSES, MOST_NAMES, MOST_PATCHES = 10, 8, 10
OUTCOME_WIDTH = max(map(len, Outcome))


@contextmanager
def live_run(fleet: Coordinator) -> Iterator[None]:
    console, spinner = Console(stderr=True, soft_wrap=True), Spinner("dots")
    total = len(fleet.record.members)

    def status() -> Spinner:
        now = fleet.result()
        line = f"{dollars(now.cost_usd)} · {now.message.rstrip('.')}"
        spinner.update(text=Text(one_line(line, console.width - 3), "cyan"))
        return spinner

    def show(result: Result) -> None:
        ended = (f"{len(fleet.result().sessions):>{len(str(total))}}/{total}  ", "dim")
        outcome = (f"{result.outcome:<{OUTCOME_WIDTH}}  ", _colour(result))
        detail = one_line(result.message, 100) if result.exit_code else effort(result)
        console.print(Text.assemble(ended, outcome, _name(result), "  ", (detail, "dim")))

    fleet.listeners.append(show)
    due = len(fleet.record.round.sessions)
    console.print(Text(f"run {fleet.record.run} · {due} of {total} repositories to do", "dim"))
    live = Live(get_renderable=status, console=console, transient=True, redirect_stdout=False)
    with live if console.is_terminal else nullcontext():
        yield


def print_run(result: FleetResult, *, as_json: bool) -> None:
    console = Console(stderr=as_json, soft_wrap=True)
    for line in _summary(result):
        console.print(line)
    if as_json:
        print(result.model_dump_json(indent=2))


def print_plan(plan: Plan, *, as_json: bool) -> None:
    console = Console(stderr=as_json, soft_wrap=True)
    for each in plan.repos:
        colour = "green" if not each.outcome else "red" if each.outcome.exit_code else "dim"
        verdict = (f"{each.outcome or 'would run':<{OUTCOME_WIDTH}}  ", colour)
        details = [each.model or each.message, *(f"overrides.{key}" for key in each.overrides)]
        detail = (one_line(" · ".join(details), 300), "dim")
        console.print(Text.assemble(verdict, one_line(each.repo, 200), "  ", detail))
    due = sum(not each.outcome for each in plan.repos)
    cap = "" if plan.most_usd is None else f", under limits of {dollars(plan.most_usd)} in all"
    console.print(Text(f"\n{due} of {len(plan.repos)} would run{cap}."))
    if as_json:
        print(plan.model_dump_json(indent=2))


def _summary(run: FleetResult) -> Iterator[Text]:
    yield Text.assemble("\n", (run.outcome, f"bold {_colour(run)}"), "  ", run.message)
    patched = [each for each in run.sessions if each.outcome.has_accepted_patch]
    for result in patched[:MOST_PATCHES]:
        place = result.pull_request or f"nightloom diff {result.session}"
        lines = (f"+{result.lines_added}", "green"), " ", (f"-{result.lines_removed}", "red")
        yield Text.assemble(f"  {_name(result)}  ", *lines, "  ", (place, "cyan"))
    if len(patched) > MOST_PATCHES:
        yield Text(f"  and {len(patched) - MOST_PATCHES} more with a patch")
    causes = failures_by_cause(run.sessions)
    for cause in causes[:MOST_CAUSES]:
        yield from _cause(cause)
    if len(causes) > MOST_CAUSES:
        yield Text(f"  and {counted(len(causes) - MOST_CAUSES, 'more cause')}")
    turns = sum(result.turns for result in run.sessions)
    yield Text(f"  {counted(turns, 'turn')} · {dollars(run.cost_usd)}\n", "dim")
    unpublished = any(not (result.pull_request or result.branch) for result in patched)
    hints = ("Review:", "report", True), ("Publish:", "publish", unpublished)
    for purpose, command, applies in (*hints, ("Go on:", "retry", causes)):
        if applies:
            yield Text.assemble(f"{purpose:<10}", (f"nightloom {command} {run.run}", "cyan"))


def _cause(cause: Cause) -> Iterator[Text]:
    count = len(cause.sessions)
    yield Text.assemble((f"  {count} {cause.outcome}  ", "red"), one_line(cause.message, 300))
    more = f" and {count - MOST_NAMES} more" if count > MOST_NAMES else ""
    yield Text(f"    {', '.join(map(_name, cause.sessions[:MOST_NAMES]))}{more}", "dim")


def _name(result: Result) -> str:
    repo = (result.repo or "").rstrip("/").removesuffix(".git")
    owner_and_name = repo.replace(":", "/").split("/")[-1 if repo.startswith("/") else -2 :]
    return one_line("/".join(owner_and_name), 60)


def _colour(result: Result | FleetResult) -> str:
    return "red" if result.exit_code else "green"
