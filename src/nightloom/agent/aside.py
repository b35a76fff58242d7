"""Requests that are not turns. Their answers are kept in the log, so none is paid for twice."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from pydantic_core import to_json

from nightloom.agent.paying import bill_for, complete
from nightloom.agent.session import Session
from nightloom.providers.messages import Completion, Request, calls_of, text_of
from nightloom.providers.model import Model
from nightloom.session.entries import Entry
from nightloom.session.entries.conversation import Aside


@dataclass(frozen=True)
class Answer:
    text: str | None
    """None when the model's answer was refused. It is billed all the same."""
    was_cached: bool = False


def is_whole_text(completion: Completion) -> bool:
    has_text = bool(text_of(completion.parts).strip())
    return has_text and completion.stop == "stop" and not calls_of(completion.parts)


def ask_aside(
    session: Session,
    purpose: str,
    model: Model,
    request: Request,
    accept: Callable[[Completion], bool] = is_whole_text,
) -> Answer:
    """One attempt, which raises like `complete`. The answer and its bill are one entry."""
    content = to_json([model.name, request.preamble, request.messages], bytes_mode="hex")
    key = hashlib.sha256(content).hexdigest()
    if cached := session.log.view(_Answers).by_key.get(key):
        return Answer(cached, was_cached=True)
    completion = complete(session, model, request)
    text = text_of(completion.parts).strip() if accept(completion) else None
    aside = Aside(purpose=purpose, key=key, text=text, **bill_for(model, request, completion))
    return Answer(session.log.append(aside).text)


class _Answers:
    def __init__(self) -> None:
        self.by_key: dict[str, str] = {}

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, Aside) and entry.key and entry.text:
            self.by_key[entry.key] = entry.text
