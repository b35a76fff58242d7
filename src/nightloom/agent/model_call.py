"""Asking the model for its next turn, and storing the reply."""

import re

from nightloom.agent.paying import bill_for, complete
from nightloom.agent.session import Session
from nightloom.agent.switching import fall_back, switch_for_last_attempt
from nightloom.context.request import build_request, record_overflow
from nightloom.providers.errors import Failure, ProviderError
from nightloom.providers.messages import (
    Part,
    Reasoning,
    ToolCall,
    calls_of,
)
from nightloom.providers.model import Model
from nightloom.session.entries.conversation import Prompt, Reply
from nightloom.session.progress import Progress

PORTABLE_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


def tell(session: Session, prompt: Prompt) -> None:
    switch_for_last_attempt(session, prompt)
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
        if error.is_too_large:
            _record_overflow(session, model, error)
        elif not (error.is_outage and fall_back(session, error.vendor_message)):
            raise
        return None
    parts = _storable(completion.parts, session)
    session.unmasked_arguments = {call.id: call.arguments for call in calls_of(parts)}
    bill = bill_for(model, request, completion)
    return session.log.append(Reply(parts=parts, stop=completion.stop, **bill))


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
