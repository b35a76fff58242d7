"""The next request of a session, and its size."""

from collections.abc import Iterable

from nightloom.context.conversation import Conversation
from nightloom.context.items import Item, images_in
from nightloom.context.size import Size, measure, preamble_item
from nightloom.context.window import window_of
from nightloom.providers.messages import Preamble, Request
from nightloom.providers.model import Model
from nightloom.session.entries.context import Overflow
from nightloom.session.log import SessionLog

LONGEST_OUTPUT_CHARS = 30_000


def build_request(log: SessionLog, preamble: Preamble, model: Model) -> Request:
    conversation, window = log.view(Conversation), window_of(log, model)
    # Some providers refuse a request whose input and longest reply could exceed the window.
    free = window.tokens - request_size(log, preamble, model).at_most - window.reserve // 4
    return Request(
        preamble,
        tuple([item.message(log, model.vision) for item in conversation.items]),
        max_tokens=min(model.max_tokens, max(free, window.reserve // 2)),
        cache_edges=conversation.cache_edges,
        cache_key=log.session,
    )


def request_size(log: SessionLog, preamble: Preamble, model: Model) -> Size:
    return measure(log.view(Conversation), preamble, model, window_of(log, model).usable)


def output_limit_chars(log: SessionLog, model: Model) -> int:
    """The longest tool result to show whole: about a quarter of the usable window."""
    return min(LONGEST_OUTPUT_CHARS, window_of(log, model).usable)


def record_overflow(
    log: SessionLog,
    preamble: Preamble,
    model: Model,
    message: str,
    window: int | None = None,
    too_many_bytes: bool = False,
) -> None:
    """Note that the provider refused the next request, so that the context check shrinks it."""
    items = [preamble_item(preamble), *log.view(Conversation).items]
    log.append(
        Overflow(
            model=model.name,
            message=message,
            tokens=request_size(log, preamble, model).tokens,
            window=window,
            request_bytes=payload_bytes(log, items, model) if too_many_bytes else None,
        )
    )


def payload_bytes(log: SessionLog, items: Iterable[Item], model: Model) -> int:
    total = 0
    for item in items:
        total += item.text_bytes
        if item.images:
            images = images_in(item.message(log, model.vision))
            total += sum(base64_length(image.data) for image in images)
    return total


def base64_length(data: bytes) -> int:
    return len(data) * 4 // 3
