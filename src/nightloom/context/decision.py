"""Promote or compact: what to do about a context that is too large. Nothing here has an effect."""

from dataclasses import dataclass

from nightloom.config.job import Job
from nightloom.context.budget import Budget, Load
from nightloom.context.conversation import with_fold
from nightloom.context.cuts import Cut, cut_keeping, fold_to_fit
from nightloom.context.promotion import find_promotion
from nightloom.context.snapcompact import Downgrade, Snapshot, snapcompact
from nightloom.context.summaries import objection_to_handoff
from nightloom.context.vocabulary import count_tokens
from nightloom.errors import LimitReached
from nightloom.providers.catalogue import Catalogue
from nightloom.session.entries.context import Compaction, Fold, Method, ModelSwitch
from nightloom.session.entries.lifecycle import Base

# With less than this for the history, a summary and one turn would not fit together.
LEAST_ROOM_TOKENS = 1_000


@dataclass(frozen=True)
class Summary:
    """A compaction that waits for its summary."""

    cut: Cut
    method: Method
    reason: str
    downgraded_from: Method | None = None

    def downgraded(self, why: str) -> "Summary":
        reason = f"{self.reason}; no {self.method}, as {why}"
        return Summary(self.cut, "context-full", reason, downgraded_from=self.method)

    def compaction(self, summary: str) -> Compaction:
        return self.cut.compaction(
            method=self.method,
            downgraded_from=self.downgraded_from,
            reason=self.reason,
            summary=summary,
        )


Decision = ModelSwitch | Snapshot | Summary | Fold


def decide(
    budget: Budget, pressure: str, job: Job, catalogue: Catalogue, usd_left: float
) -> Decision:
    reason = pressure
    if job.context_promotion.enabled:
        target, passed_over = find_promotion(budget, catalogue, usd_left)
        reason = "; ".join((pressure, *passed_over))
        if target:
            previous = budget.model.name
            return ModelSwitch(cause="promotion", previous=previous, to=target.name, reason=reason)
    if budget.room < LEAST_ROOM_TOKENS:
        raise _fixed_part_too_large(budget)
    if job.compaction.strategy == "off":
        raise LimitReached(
            f"Compaction is off, and {reason}: "
            "resume with `--set compaction.strategy=snapcompact`, or with a larger model."
        )
    cut = cut_keeping(budget, job.compaction.keep_recent_tokens)
    if not cut.drops_anything or not _leaves_room_for_summary(cut, cut.kept):
        if fold := fold_to_fit(cut, f"{reason}; the latest turn alone is too large to keep"):
            return fold
        cut = _cut_for_oversized_turn(cut)
    if not cut.drops_anything:
        raise no_room(budget, "nothing is left to compact")
    return plan_compaction(cut, job.compaction.strategy, reason)


def plan_compaction(cut: Cut, method: Method, reason: str) -> Snapshot | Summary:
    summary = Summary(cut, method, reason)
    if method == "snapcompact":
        drawn = snapcompact(cut, reason)
        return summary.downgraded(drawn.reason) if isinstance(drawn, Downgrade) else drawn
    if method == "handoff" and (objection := objection_to_handoff(cut.budget)):
        return summary.downgraded(objection)
    return summary


def decide_without_summary(summary: Summary, why: str) -> Fold:
    budget = summary.cut.budget
    if fold := fold_to_fit(summary.cut, f"{summary.reason}; no summary, as {why}"):
        return fold
    raise no_room(budget, f"no summary could be had ({why})")


def no_room(budget: Budget, why: str) -> LimitReached:
    largest = max(budget.conversation.items, key=lambda item: budget.load_of([item]).tokens)
    return LimitReached(
        f"There is no room to go on, since {budget.pressure()}, the largest part being entry "
        f"{largest.id} with {budget.load_of([largest]).tokens:,} tokens, and {why}: "
        "resume with a larger model, or another under modelRoles.smol."
    )


def _leaves_room_for_summary(cut: Cut, kept: Load) -> bool:
    return (kept + Load(cut.summary_tokens)).fits(cut.budget.limit)


def _cut_for_oversized_turn(cut: Cut) -> Cut:
    """Keep the turn if a fold can shrink it afterwards. If not, it is compacted with the rest."""
    budget, conversation = cut.budget, cut.budget.conversation
    folded = with_fold(conversation.after_cut(cut.index), len(budget.log.entries))
    if cut.drops_anything and _leaves_room_for_summary(cut, budget.request_of(folded)):
        return cut
    return Cut(budget, len(conversation.items))


def _fixed_part_too_large(budget: Budget) -> LimitReached:
    preamble = budget.request_of([]).tokens
    parts = {
        "the task": budget.fixed.tokens - preamble,
        "the system prompt with the tools": preamble,
    }
    if (base := budget.log.latest(Base)) and base.instructions:
        instructions = int(count_tokens(base.instructions) * budget.size.meter.scale)
        parts[f"the repository's {base.instructions_file}"] = instructions
        parts["the system prompt with the tools"] -= instructions
    name = max(parts, key=parts.__getitem__)
    return LimitReached(
        f"What every request must hold takes {budget.fixed.tokens:,} of the "
        f"{budget.limit.tokens:,} tokens that {budget.model.name} can use, and {name} is the "
        f"largest part with {parts[name]:,}: shorten it, or use a model with a larger window."
    )
