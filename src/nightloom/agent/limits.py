"""Limits, checked before money is spent."""

from nightloom.agent.session import Session
from nightloom.config.job import Limits
from nightloom.errors import LimitReached


def require_turn_left(session: Session) -> None:
    if session.spend.turns >= session.job.limits.turns:
        raise _reached("turns", session.job.limits.turns, "turns")
    require_budget_left(session)


def require_budget_left(session: Session) -> None:
    session.stop.check()
    limits, spend = session.job.limits, session.spend
    if spend.cost_usd >= limits.usd:
        raise _reached("usd", limits.usd, "dollars")
    counts_all = "tokens" in limits.model_fields_set
    tokens = spend.usage.input + spend.usage.output if counts_all else spend.unpriced_tokens
    if tokens >= limits.tokens:
        raise _reached("tokens", limits.tokens, "tokens")
    if spend.seconds >= limits.minutes * 60:
        raise out_of_time(limits)
    for guard in session.spending_guards:
        guard()


def out_of_time(limits: Limits) -> LimitReached:
    return _reached("minutes", limits.minutes, "minutes")


def _reached(key: str, limit: float, unit: str) -> LimitReached:
    return LimitReached(
        f"The limit of {limit:,.10g} {unit} is reached: "
        f"resume with `--set limits.{key}={2 * limit:.10g}` to go on."
    )
