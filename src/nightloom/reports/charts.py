"""Context size and cost over a session's turns, as SVG that reads on light and on dark."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from nightloom.reports.rendering import render
from nightloom.session.entries import Entry
from nightloom.session.entries.base import Billed
from nightloom.session.entries.context import Compaction, Fold, ModelSwitch
from nightloom.session.entries.conversation import Reply
from nightloom.wording.transcript import title_of

HEIGHT = 220
LEFT, RIGHT, TOP, BOTTOM = 52, 16, 40, 26
MARK_KINDS = ("fold", "promotion", "compaction")


@dataclass(frozen=True)
class Mark:
    kind: str
    after_turn: int
    title: str


@dataclass
class Timeline:
    tokens: list[float] = field(default_factory=list)
    """The size of each turn's request."""
    cost_usd: list[float] = field(default_factory=list)
    """Spent by the end of each turn, summaries included."""
    marks: list[Mark] = field(default_factory=list)


def timeline_of(entries: Sequence[Entry]) -> Timeline:
    timeline, spent = Timeline(), 0.0
    for entry in entries:
        if isinstance(entry, Reply):
            timeline.tokens.append(entry.usage.input)
            timeline.cost_usd.append(spent)
        if isinstance(entry, Billed):
            spent += entry.cost_usd or 0
            timeline.cost_usd[-1:] = [spent] if timeline.tokens else []
        elif isinstance(entry, Fold | Compaction):
            timeline.marks.append(Mark(entry.type, len(timeline.tokens), title_of(entry)))
        elif isinstance(entry, ModelSwitch) and entry.cause == "promotion":
            timeline.marks.append(Mark(entry.cause, len(timeline.tokens), title_of(entry)))
    return timeline


def context_chart(timeline: Timeline, width: int) -> str:
    return _chart("Tokens in context", timeline.tokens, timeline.marks, width, "")


def cost_chart(timeline: Timeline, width: int) -> str:
    return _chart("Spent so far", timeline.cost_usd, (), width, "$")


def _chart(title: str, values: list[float], marks: Sequence[Mark], width: int, unit: str) -> str:
    turns, step = len(values), _round_step(max(values) / 4)
    levels = max(1, math.ceil(max(values) / step))

    def x(turn: float) -> float:
        share = (min(max(turn, 1), turns) - 1) / (turns - 1) if turns > 1 else 0.5
        return round(LEFT + share * (width - LEFT - RIGHT), 1)

    def y(value: float) -> float:
        return round(HEIGHT - BOTTOM - value / (levels * step) * (HEIGHT - TOP - BOTTOM), 1)

    stride = max(1, round(_round_step(turns / 6)))
    return render(
        "chart.svg",
        title=title,
        width=width,
        height=HEIGHT,
        box={"left": LEFT, "right": width - RIGHT, "top": TOP, "bottom": HEIGHT - BOTTOM},
        points=[(x(index + 1), y(values[index])) for index in _outline(values, width // 3)],
        levels=[(y(n * step), unit + _short(n * step)) for n in range(levels + 1)],
        turns=[(x(turn), f"{turn:,}") for turn in range(stride, turns + 1, stride)],
        marks=[(x(mark.after_turn + 0.5), mark) for mark in marks],
        kinds=[kind for kind in MARK_KINDS if any(mark.kind == kind for mark in marks)],
    )


def _outline(values: list[float], columns: int) -> Iterator[int]:
    """The turns to draw: each column's lowest and highest, so that no peak is lost."""
    size = math.ceil(len(values) / columns)
    for first in range(0, len(values), size):
        column = range(first, min(first + size, len(values)))
        yield from sorted({pick(column, key=values.__getitem__) for pick in (min, max)})


def _round_step(rough: float) -> float:
    if rough <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(rough))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)


def _short(value: float) -> str:
    if value >= 1000:
        return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k"
    return f"{value:.6f}".rstrip("0").rstrip(".")
