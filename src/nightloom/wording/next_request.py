"""The messages of a session's next request, from the projection that builds the request."""

from collections.abc import Iterator

from nightloom.context.conversation import Conversation
from nightloom.context.items import Item, text_in, text_in_part
from nightloom.providers.messages import AssistantMessage, Reasoning, ToolMessage, calls_of, text_of
from nightloom.session.log import SessionLog
from nightloom.wording.transcript import Passage


def seen_by_model(log: SessionLog) -> Iterator[Passage]:
    for item in log.view(Conversation).items:
        yield from _passages(log, item)


def _passages(log: SessionLog, item: Item) -> Iterator[Passage]:
    entry, message = log.entries[item.id - 1], item.bare
    if not isinstance(message, AssistantMessage):
        role = f"tool · {message.tool}" if isinstance(message, ToolMessage) else "user"
        yield Passage(entry, role, text_in(message), images=item.images)
        return
    for part in message.parts:
        if isinstance(part, Reasoning) and message.model:
            yield Passage(entry, "assistant · reasoning", part.text)
    calls = tuple(map(text_in_part, calls_of(message.parts)))
    yield Passage(entry, "assistant", text_of(message.parts), calls)
