"""Carrying out what the context engine decides."""

from dataclasses import replace

from nightloom.agent.session import Session
from nightloom.context.budget import Budget
from nightloom.context.cuts import cut_keeping
from nightloom.context.decision import Summary, decide, decide_without_summary, plan_compaction
from nightloom.context.folding import fold_that_pays
from nightloom.context.request import request_size
from nightloom.context.size import preamble_digest, size_of
from nightloom.context.snapcompact import Snapshot
from nightloom.context.summaries import Ask, hand_off, summarise_in_pieces
from nightloom.errors import NightloomError
from nightloom.providers.errors import ProviderError
from nightloom.session.entries.context import Compaction, Fold, Method, ModelSwitch, PreambleChange
from nightloom.session.entries.lifecycle import Patch


class NoSummary(NightloomError):
    """No model gave a summary that can be used."""


def is_too_large(session: Session) -> bool:
    """The check before every request. Below the threshold, it folds if that lowers the bill."""
    _record_preamble(session)
    budget = budget_of(session)
    if budget.pressure():
        return True
    settings = session.job.fold
    if settings.enabled and (fold := fold_that_pays(session.log, settings, budget.size.meter)):
        _record(session, fold)
    return False


def make_room(session: Session, ask: Ask) -> None:
    """Every round moves to a larger model, cuts later or folds further, so this ends."""
    changed_files = _changed_files(session)
    while pressure := (budget := budget_of(session, changed_files)).pressure():
        decision = decide(budget, pressure, session.job, session.catalogue, session.usd_left)
        if not isinstance(decision, Summary):
            _record(session, decision)
            continue
        try:
            _record(session, _helpful(_summarised(session, decision, ask), budget))
        except NoSummary as error:
            _record(session, decide_without_summary(decision, str(error)))


def compact_now(session: Session, method: Method, ask: Ask) -> Compaction | None:
    """None when all the history is recent enough to keep."""
    _record_preamble(session)
    budget = budget_of(session, _changed_files(session))
    counted = size_of(budget.conversation, budget.preamble, budget.model, is_rough=False)
    cut = cut_keeping(replace(budget, size=counted), session.job.compaction.keep_recent_tokens)
    is_drawn_already = method == "snapcompact" and cut.index == budget.conversation.opening
    if is_drawn_already or not cut.drops_anything:
        return None
    plan = plan_compaction(cut, method, "asked for")
    _record(session, _summarised(session, plan, ask) if isinstance(plan, Summary) else plan)
    return session.log.latest(Compaction)


def _changed_files(session: Session) -> tuple[str, ...]:
    if session.has_checkout:
        session.log.flush()  # The latest checkpoint may still be on its way.
        return tuple(file.path for file in session.workspace.changes())
    patch = session.log.latest(Patch)
    return tuple(file.path for file in patch.files) if patch else ()


def budget_of(session: Session, changed_files: tuple[str, ...] = ()) -> Budget:
    log, preamble, model = session.log, session.preamble, session.model
    return Budget(log, preamble, model, request_size(log, preamble, model), changed_files)


def _record_preamble(session: Session) -> None:
    digest, latest = preamble_digest(session.preamble), session.log.latest(PreambleChange)
    if latest is None or latest.digest != digest:
        session.log.append(PreambleChange(digest=digest))


def _summarised(session: Session, plan: Summary, ask: Ask) -> Compaction:
    if plan.method == "handoff":
        try:
            return plan.compaction(hand_off(plan.cut, ask))
        except (NoSummary, ProviderError) as error:
            plan = plan.downgraded(str(error).rstrip("."))
    failures = []
    for model in {each.name: each for each in (session.small_model, session.model)}.values():
        try:
            return plan.compaction(summarise_in_pieces(plan.cut, model, ask))
        except (NoSummary, ProviderError) as error:
            failures.append(str(error).rstrip("."))
    raise NoSummary("; ".join(failures))


def _helpful(compaction: Compaction, budget: Budget) -> Compaction:
    if compaction.tokens_after > max(budget.limit.tokens, compaction.tokens_before - 1):
        raise NoSummary("the summary was no shorter than what it would replace")
    return compaction


def _record(session: Session, change: ModelSwitch | Fold | Snapshot | Compaction) -> None:
    if isinstance(change, Snapshot):
        change = change.stored_in(session.log)
    session.note(session.log.append(change).headline)
