"""What the terminal, the receipt and the page all say about a result."""

from nightloom.figures import counted, dollars, duration
from nightloom.session.result import Result

CHECK_WORDS = {True: "passed", False: "failed", None: "not run"}


def cost(result: Result) -> str:
    return ("about " if result.cost_estimated and result.cost_usd else "") + dollars(
        result.cost_usd
    )


def effort(result: Result) -> str:
    """`12 turns · $0.31 · 2 min 5 s · 1 compaction`"""
    figures = [
        counted(result.turns, "turn"),
        cost(result),
        duration(result.seconds),
        *([counted(len(result.promotions), "promotion")] if result.promotions else []),
        *([counted(len(result.compactions), "compaction")] if result.compactions else []),
    ]
    return " · ".join(figures)
