"""One attempt at a paid request, for a turn or an aside: limits first, and the bill after."""

from typing import Any

from nightloom.agent.limits import require_budget_left
from nightloom.agent.preflight import require_price_for_dollar_limits
from nightloom.agent.session import Session
from nightloom.context.counting import count_usage
from nightloom.errors import NightloomError
from nightloom.providers.errors import ProviderError
from nightloom.providers.messages import Completion, Request, Usage
from nightloom.providers.model import Model
from nightloom.session.entries.conversation import Aside


class TryAgain(NightloomError):
    """Asks Prefect, the only retry layer, to run the task again."""


def complete(session: Session, model: Model, request: Request) -> Completion:
    """Raises `TryAgain` while a failure is worth another attempt."""
    require_price_for_dollar_limits(session.job.limits, model)
    session.backoff.wait(model, session.stop)
    require_budget_left(session)
    try:
        completion = session.client.complete(model, request)
    except ProviderError as error:
        if error.usage:
            session.log.append(Aside(purpose="discarded", **_bill(model, error.usage)))
        delay = session.backoff.plan_retry(model, error, session.job.retry)
        if delay is None:
            raise
        session.note(f"{model.name}: {error.vendor_message} · trying again in {delay:.0f} s")
        raise TryAgain(session.secrets.mask(str(error))) from None
    session.backoff.reset()
    return completion


def bill_for(model: Model, request: Request, completion: Completion) -> dict[str, Any]:
    """The fields of a `Billed` entry."""
    if completion.usage:
        return _bill(model, completion.usage)
    return _bill(model, count_usage(model, request, completion)) | {"estimated": True}


def _bill(model: Model, usage: Usage) -> dict[str, Any]:
    return {"model": model.name, "usage": usage, "cost_usd": model.cost(usage)}
