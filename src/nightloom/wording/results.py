"""What the terminal, the receipt and the page all say about a result."""

from nightloom.figures import counted, dollars, duration
from nightloom.session.entries.lifecycle import Start
from nightloom.session.excerpts import one_line
from nightloom.session.result import Result

TITLE_CHARS = 60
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


def repo_name(repo: str) -> str:
    """`billing`, from a path or a URL."""
    return repo.rstrip("/").removesuffix(".git").rstrip("/").rpartition("/")[2] or repo


def job_title(start: Start) -> str:
    return one_line(start.job.get("name") or start.job["task"][0], TITLE_CHARS)


def session_title(start: Start) -> str:
    return f"{job_title(start)} · {one_line(repo_name(start.repo), TITLE_CHARS)}"


def lines_changed(result: Result) -> str:
    return f"+{result.lines_added:,} −{result.lines_removed:,}"


def memory_warning(result: Result) -> str | None:
    if not result.memory or result.memory.status != "degraded":
        return None
    problems = " ".join(result.memory.problems) or "Retains are unsent."
    return f"Memory was degraded: {one_line(problems, 500)}"
