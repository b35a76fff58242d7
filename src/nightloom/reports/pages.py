"""One HTML page for a session or a run. It has no script, and asks for nothing else."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

from nightloom.agent.claiming import is_in_use
from nightloom.agent.patches import current_patch
from nightloom.context.images import load_image
from nightloom.errors import NightloomError
from nightloom.fleet.causes import failures_by_cause
from nightloom.fleet.record import FleetResult
from nightloom.providers.apis.encoding import data_url
from nightloom.reports.charts import context_chart, cost_chart, timeline_of
from nightloom.reports.diffs import Diff, parse_diff
from nightloom.reports.fleet_rows import Row, rows_of, state_of, tone_of
from nightloom.reports.rendering import render
from nightloom.secrets import Secrets
from nightloom.session.entries.base import StoredImage
from nightloom.session.entries.context import Compaction
from nightloom.session.entries.conversation import Prompt, Reply
from nightloom.session.entries.lifecycle import Baseline, Claim
from nightloom.session.excerpts import head_and_tail, one_line, printable
from nightloom.session.log import SessionLog
from nightloom.session.progress import Progress
from nightloom.session.result import result_of
from nightloom.session.views import display_view
from nightloom.store import Store
from nightloom.wording.diagrams import Illustrator
from nightloom.wording.results import job_title
from nightloom.wording.transcript import passages

# What a page may hold of each, so that it opens at once however long the session was.
TRANSCRIPT_CHARS = 4_000_000
DIFF_CHARS = 2_000_000
IMAGE_BYTES = 12_000_000

SHORTEST_EXCERPT = 400
GLIMPSE_CHARS = 120
CHART_WIDTH = 460
READERS = 8


def session_page(log: SessionLog) -> str:
    result, progress = result_of(log), log.view(Progress)
    state = result.outcome if progress.end else _unended_state(log)
    timeline, judged = timeline_of(log.entries), progress.verdict or log.latest(Baseline)
    charts = [context_chart(timeline, CHART_WIDTH)] if timeline.tokens else []
    if timeline.tokens and result.cost_usd:
        charts.append(cost_chart(timeline, CHART_WIDTH))
    shown = list(passages(log.entries, display_view(log.entries)))
    texts = [text for passage in shown for text in (passage.body, *passage.calls)]
    compaction = log.latest(Compaction)
    return render(
        "session.html",
        title=job_title(log.start),
        written=datetime.now(UTC),
        state=state,
        tone=tone_of(state),
        result=result,
        has_ended=progress.end is not None,
        tasks=[*log.start.job["task"], *(p.text for p in log.every(Prompt) if p.origin == "say")],
        failed=[check for check in judged.checks if not check.passed] if judged else [],
        charts=charts,
        diff=_diff(log.store, log.session, DIFF_CHARS),
        passages=shown,
        hidden_turns=sum(r.id < compaction.first_kept for r in log.every(Reply))
        if compaction
        else 0,
        excerpts=_Excerpts(log, Illustrator(), _fair_share(list(map(len, texts)))),
    )


def fleet_page(store: Store, fleet: FleetResult) -> str:
    rows = rows_of(fleet)
    chars = DIFF_CHARS // max(1, sum(bool(row.change) for row in rows))

    def diff_of(row: Row) -> Diff:
        return _diff(store, row.session, chars) if row.session and row.change else Diff()

    with ThreadPoolExecutor(READERS if store.is_remote else 1) as readers:
        diffs = list(readers.map(diff_of, rows))
    return render(
        "fleet.html",
        title=fleet.name or f"Run {fleet.run}",
        written=datetime.now(UTC),
        state=state_of(fleet),
        tone=tone_of(state_of(fleet)),
        fleet=fleet,
        rows=rows,
        diffs=diffs,
        shares=Counter((row.state, row.tone) for row in rows),
        causes=failures_by_cause(fleet.sessions),
        dearest=max(row.cost_usd or 0 for row in rows),
    )


@dataclass
class _Excerpts:
    """Fits a transcript's texts and images to the page."""

    log: SessionLog
    illustrator: Illustrator
    chars: int
    image_bytes_left: int = IMAGE_BYTES

    def text(self, text: str) -> str:
        return printable(head_and_tail(text, self.chars)).strip("\n")

    def glimpse(self, text: str) -> str:
        return one_line(text, GLIMPSE_CHARS)

    def pieces(self, reply: str) -> list[tuple[str, bool]]:
        pieces = self.illustrator.pieces(reply)
        return [(text if drawn else self.text(text), drawn) for text, drawn in pieces]

    def image(self, image: StoredImage) -> str | None:
        if self.image_bytes_left <= 0:
            return None
        loaded = load_image(self.log, image)
        self.image_bytes_left -= len(loaded.data)
        return data_url(loaded)


def _fair_share(lengths: list[int]) -> int:
    """The length to cut texts to, such that the short ones stay whole and all of them fit."""
    left = TRANSCRIPT_CHARS
    for index, length in enumerate(sorted(lengths)):
        if length > (share := left // (len(lengths) - index)):
            return max(share, SHORTEST_EXCERPT)
        left -= length
    return TRANSCRIPT_CHARS


def _unended_state(log: SessionLog) -> str:
    if is_in_use(log):
        return "running"
    return "interrupted" if log.latest(Claim) else "waiting"


def _diff(store: Store, session: str, chars: int) -> Diff:
    try:
        patch = current_patch(store, session).decode(errors="replace")
    except NightloomError as error:
        return Diff(problem=str(error))
    # No patch adds a secret, but the lines that it removes or stands among may hold one.
    return parse_diff(Secrets.from_environment().mask(patch, keep_lines=True), chars)
