"""One paid request, for a turn or for an aside such as a summary."""

import re
from typing import Any

from nightloom.agent.limits import require_budget_left, require_price_for_dollar_limits
from nightloom.agent.session import Session
from nightloom.context.request import build_request, count_output, count_request, record_overflow
from nightloom.errors import NightloomError
from nightloom.providers.errors import Failure, ProviderError
from nightloom.providers.messages import (
    Completion,
    Part,
    Reasoning,
    Request,
    ToolCall,
    Usage,
    calls_of,
)
from nightloom.providers.model import Model
from nightloom.session.entries.context import ModelSwitch, SwitchCause
from nightloom.session.entries.conversation import Aside, Prompt, Reply
from nightloom.session.progress import Progress

PORTABLE_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
TOO_LARGE = (Failure.OVERFLOW, Failure.TOO_MANY_BYTES)
OUTAGES = (Failure.TRANSIENT, Failure.THROTTLED, Failure.QUOTA)


class TryAgain(NightloomError):
    """Asks Prefect, the only retry layer, to run the task again."""


def tell(session: Session, prompt: Prompt) -> None:
    """A rejection that leaves one attempt goes to the `slow` model, if the job has one."""
    job, attempts_used = session.job, session.log.view(Progress).attempts_used
    if prompt.origin == "verdict" and job.model_roles.slow and attempts_used == job.attempts - 1:
        slow = session.catalogue.resolve(job.model_roles.slow)
        if slow.name != session.model_name:
            switch_model(session, slow, "last-attempt", "earlier attempts were rejected")
    session.log.append(prompt)


def ask_for_turn(session: Session) -> Reply | None:
    """None when the log has changed so that the context must be checked again first."""
    model = session.model
    request = build_request(session.log, session.preamble, model)
    # Only in a large repository is the last checkpoint left to finish while the model thinks.
    if not session.workspace.is_large:
        session.log.flush()
    try:
        completion = complete(session, model, request)
    except ProviderError as error:
        if error.kind in TOO_LARGE:
            _record_overflow(session, model, error)
        elif error.kind not in OUTAGES or not _fall_back(session, error):
            raise
        return None
    parts = _storable(completion.parts, session)
    session.unmasked_arguments = {call.id: call.arguments for call in calls_of(parts)}
    bill = bill_for(model, request, completion)
    return session.log.append(Reply(parts=parts, stop=completion.stop, **bill))


def complete(session: Session, model: Model, request: Request) -> Completion:
    """One attempt. It raises `TryAgain` while a failure is worth another."""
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
    if completion.usage:
        return _bill(model, completion.usage)
    counted = Usage(input=count_request(request, model), output=count_output(completion.parts))
    return _bill(model, counted) | {"estimated": True}


def _bill(model: Model, usage: Usage) -> dict[str, Any]:
    return {"model": model.name, "usage": usage, "cost_usd": model.cost(usage)}


def _storable(parts: tuple[Part, ...], session: Session) -> tuple[Part, ...]:
    """Give each call an id of its own, and drop reasoning whose signature masking would break."""
    taken = session.log.view(Progress).call_ids
    kept: list[Part] = []
    for index, part in enumerate(parts):
        if isinstance(part, ToolCall):
            is_repeated = any(isinstance(p, ToolCall) and p.id == part.id for p in kept)
            if is_repeated or part.id in taken or not PORTABLE_CALL_ID.fullmatch(part.id):
                part = part.model_copy(update={"id": f"turn{session.spend.turns + 1}part{index}"})
        if not (isinstance(part, Reasoning) and session.secrets.find(part.text)):
            kept.append(part)
    return tuple(kept)


def _record_overflow(session: Session, model: Model, error: ProviderError) -> None:
    is_bytes = error.kind is Failure.TOO_MANY_BYTES
    record_overflow(
        session.log, session.preamble, model, error.vendor_message, error.window, is_bytes
    )
    session.note(f"{model.name} refused the request as too large: {error.vendor_message}")


def _fall_back(session: Session, error: ProviderError) -> bool:
    failed = {s.previous for s in session.log.every(ModelSwitch) if s.cause == "fallback"}
    for name in session.job.retry.fallback_models:
        model = session.catalogue.resolve(name)
        if model.has_credentials and model.name not in {session.model.name, *failed}:
            switch_model(session, model, "fallback", error.vendor_message)
            return True
    return False


def switch_model(session: Session, model: Model, cause: SwitchCause, reason: str) -> None:
    previous = session.model_name
    session.log.append(ModelSwitch(cause=cause, previous=previous, to=model.name, reason=reason))
    session.note(f"{cause}: {previous} → {model.name} · {reason}")
