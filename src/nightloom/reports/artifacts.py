"""The Markdown that Prefect shows beside a run."""

import base64
from collections.abc import Iterator

from nightloom.agent.session import Session
from nightloom.figures import counted, dollars
from nightloom.fleet.causes import failures_by_cause
from nightloom.fleet.record import FleetResult
from nightloom.reports.charts import context_chart, timeline_of
from nightloom.reports.fleet_rows import Row, rows_of, state_of
from nightloom.session.entries.lifecycle import Baseline, Patch
from nightloom.session.excerpts import head_and_tail, one_line
from nightloom.session.progress import Progress
from nightloom.wording.markdown import block, code, receipt, shortened, table, text
from nightloom.wording.results import memory_warning, repo_name

CHART_WIDTH = 720
DIFF_CHARS = 20_000
OUTPUT_CHARS = 2000
MOST_OUTPUTS = 3
CAUSE_CHARS = 300
NAMES_CHARS = 200
TABLE_CHARS = 50_000


def progress(session: Session) -> tuple[float, str]:
    """How much of its nearest limit the session has used, in per cent, and its figures."""
    spend, limits = session.spend, session.job.limits
    shares = {
        "turn": spend.turns / limits.turns,
        "cost": spend.cost_usd / limits.usd,
        "time": spend.seconds / 60 / limits.minutes,
    }
    figures = f"{counted(spend.turns, 'turn')} · {dollars(spend.known_cost_usd)}"
    if end := session.log.view(Progress).end:
        return 100, f"{end.outcome} · {figures}"
    share, limit = max((share, limit) for limit, share in shares.items())
    activity = text(session.secrets.mask(session.activity))
    return min(99, round(100 * share)), f"Share of the {limit} limit used · {figures} · {activity}"


def closing(session: Session) -> str:
    return "\n\n".join(_closing(session))


def _closing(session: Session) -> Iterator[str]:
    log, result = session.log, session.result()
    yield receipt(result, log.start.job["task"])
    if warning := memory_warning(result):
        yield text(warning)
    if (timeline := timeline_of(log.entries)).tokens:
        chart = base64.b64encode(context_chart(timeline, CHART_WIDTH).encode()).decode()
        yield f"![Tokens in context, by turn](data:image/svg+xml;base64,{chart})"
    judged = log.view(Progress).verdict or log.latest(Baseline)
    failed = [check for check in judged.checks if not check.passed] if judged else []
    for check in failed[:MOST_OUTPUTS] if result.exit_code else ():
        yield f"### Output of {code(check.command)}"
        yield block(head_and_tail(check.output, OUTPUT_CHARS))
    if (patch := log.latest(Patch)) and patch.files:
        diff = session.secrets.mask(log.blob(patch.blob).decode(errors="replace"))
        yield "### Diff"
        yield block(head_and_tail(diff, DIFF_CHARS, f": nightloom diff {session.id}"), "diff")
    if result.pull_request or result.branch:
        yield f"Published as {code(result.pull_request or result.branch or '')}."
    yield f"The transcript: {code(f'nightloom report {session.id}')}"


def fleet_progress(fleet: FleetResult) -> tuple[float, str]:
    ended, total = len(fleet.sessions), len(fleet.sessions) + len(fleet.unfinished)
    return 100 * ended // total, f"{ended:,} of {total:,} ended · {dollars(fleet.cost_usd)}"


def fleet_overview(fleet: FleetResult) -> str:
    return "\n\n".join(_fleet_overview(fleet))


def _fleet_overview(fleet: FleetResult) -> Iterator[str]:
    yield f"**{state_of(fleet)}** · {text(fleet.message)} Spent {dollars(fleet.cost_usd)}."
    if causes := failures_by_cause(fleet.sessions):
        rows = (
            (
                str(len(cause.sessions)),
                cause.outcome,
                text(one_line(cause.message, CAUSE_CHARS)),
                text(
                    one_line(
                        ", ".join(repo_name(each.repo or "") for each in cause.sessions),
                        NAMES_CHARS,
                    )
                ),
            )
            for cause in causes
        )
        yield "### Failures by cause"
        yield shortened(table(("Count", "Outcome", "Cause", "Repositories"), rows), TABLE_CHARS)
    header = ("Repository", "State", "Turns", "Cost", "Change", "Session")
    yield "### Repositories"
    yield shortened(table(header, map(_cells, rows_of(fleet))), TABLE_CHARS)
    yield f"Every diff on one page: {code(f'nightloom report {fleet.run}')}"


def _cells(row: Row) -> tuple[str, ...]:
    session = code(row.session or "")
    return text(row.name), row.state, str(row.turns), dollars(row.cost_usd), row.change, session
