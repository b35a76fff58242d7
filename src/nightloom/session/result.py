"""How a session went, as `--json` prints it and the Python API returns it."""

from datetime import datetime

from pydantic import Field

from nightloom.outcomes import Outcome
from nightloom.providers.messages import Usage
from nightloom.records import Record
from nightloom.session.entries.context import Compaction, ModelSwitch
from nightloom.session.entries.lifecycle import Base, Baseline, Patch, Verdict
from nightloom.session.log import SessionLog
from nightloom.session.progress import Progress
from nightloom.session.remembered import MemoryResult, memory_result
from nightloom.session.spend import Spend


class CheckResult(Record):
    """Whether a command passed before and after the change. None when it did not run."""

    command: str
    before: bool | None = None
    after: bool | None = None


class PromotionResult(Record):
    previous: str = Field(alias="from")
    to: str


class CompactionResult(Record):
    method: str
    downgraded_from: str | None
    tokens_before: int
    tokens_after: int


class Result(Record):
    session: str | None = None
    """None when the input was refused before a session began."""
    outcome: Outcome
    message: str
    name: str | None = None
    repo: str | None = None
    run: str | None = None
    turns: int = 0
    seconds: float = 0
    model: str | None = None
    usage: Usage = Field(default_factory=Usage)
    cost_usd: float | None = 0
    """None when no model that was used has a known price."""
    cost_estimated: bool = False
    files_changed: tuple[str, ...] = ()
    lines_added: int = 0
    lines_removed: int = 0
    left_out: tuple[str, ...] = ()
    """Uncommitted changes in the checkout that the session did not start from."""
    branch: str | None = None
    pull_request: str | None = None
    checks: tuple[CheckResult, ...] = ()
    broken_rules: tuple[str, ...] = ()
    promotions: tuple[PromotionResult, ...] = ()
    compactions: tuple[CompactionResult, ...] = ()
    memory: MemoryResult | None = None
    ended_at: datetime | None = None

    @property
    def exit_code(self) -> int:
        return self.outcome.exit_code


def current_model(log: SessionLog) -> str:
    switch = log.latest(ModelSwitch)
    return switch.to if switch else log.start.model


def result_of(log: SessionLog, failure: tuple[Outcome, str] | None = None) -> Result:
    """`failure` stands in for an end that could not be stored."""
    end, spend = log.view(Progress).end, log.view(Spend)
    base, patch, verdict = log.latest(Base), log.latest(Patch), log.view(Progress).verdict
    files = patch.files if patch else ()
    unfinished = (Outcome.ERROR, "The session has not ended.")
    outcome, message = failure or ((end.outcome, end.message) if end else unfinished)
    return Result(
        session=log.session,
        outcome=outcome,
        message=message,
        name=log.start.job.get("name"),
        repo=log.start.repo,
        run=log.start.run,
        turns=spend.turns,
        seconds=round(spend.seconds, 1),
        model=current_model(log),
        usage=spend.usage,
        cost_usd=spend.known_cost_usd,
        cost_estimated=spend.is_estimated,
        files_changed=tuple(file.path for file in files),
        lines_added=sum(file.added for file in files),
        lines_removed=sum(file.removed for file in files),
        left_out=base.left_out if base else (),
        branch=end and end.branch,
        pull_request=end and end.pull_request,
        checks=_checks(log.latest(Baseline), verdict),
        broken_rules=verdict.broken_rules if verdict else (),
        promotions=tuple(
            PromotionResult.model_validate(switch, from_attributes=True)
            for switch in log.every(ModelSwitch)
            if switch.cause == "promotion"
        ),
        compactions=tuple(
            CompactionResult.model_validate(compaction, from_attributes=True)
            for compaction in log.every(Compaction)
        ),
        memory=memory_result(log),
        ended_at=end and end.at,
    )


def _checks(baseline: Baseline | None, verdict: Verdict | None) -> tuple[CheckResult, ...]:
    before, after = (
        {check.command: check.passed for check in entry.checks} if entry else {}
        for entry in (baseline, verdict)
    )
    return tuple(
        CheckResult(command=command, before=before.get(command), after=after.get(command))
        for command in before | after
    )
