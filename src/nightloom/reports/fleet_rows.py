"""A run's repositories, in the order in which they need attention."""

from collections import Counter
from dataclasses import dataclass

from nightloom.fleet.record import FleetResult
from nightloom.outcomes import Outcome
from nightloom.session.result import Result
from nightloom.session.status import Status
from nightloom.wording.results import lines_changed, repo_name

TONES = ("bad", "busy", "good", "idle")


@dataclass(frozen=True)
class Row:
    name: str
    session: str | None
    state: str
    tone: str
    turns: int
    cost_usd: float | None
    result: Result | None

    @property
    def change(self) -> str:
        return lines_changed(self.result) if self.result and self.result.files_changed else ""


def state_of(fleet: FleetResult) -> str:
    if not fleet.unfinished:
        return fleet.outcome
    states = {status.state for status in fleet.unfinished}
    return next((state for state in ("running", "interrupted") if state in states), "waiting")


def tone_of(state: str) -> str:
    if state not in set(Outcome):
        return {"running": "busy", "interrupted": "bad"}.get(state, "idle")
    if Outcome(state).exit_code:
        return "bad"
    return "good" if Outcome(state).has_accepted_patch else "idle"


def rows_of(fleet: FleetResult) -> list[Row]:
    members: list[Result | Status] = [*fleet.sessions, *fleet.unfinished]
    namesakes = Counter(repo_name(member.repo or "") for member in members)

    def row(member: Result | Status) -> Row:
        name = repo_name(repo := member.repo or "")
        if isinstance(member, Status):
            state, result = member.state, None
        else:
            state, result = member.outcome if member.session else "not started", member
        shown = name if namesakes[name] == 1 else repo
        figures = member.turns, member.cost_usd
        return Row(shown, member.session, state, tone_of(state), *figures, result)

    return sorted(map(row, members), key=lambda row: (TONES.index(row.tone), row.state))
