"""The usage of a request whose provider reported none."""

from weakref import WeakKeyDictionary

from nightloom.context.frames import image_tokens
from nightloom.context.items import FRAMING_TOKENS, images_in, text_in, text_in_part
from nightloom.context.size import preamble_item
from nightloom.context.vocabulary import count_tokens
from nightloom.providers.messages import Completion, Message, Request, Usage
from nightloom.providers.model import Model

_text_tokens: WeakKeyDictionary[Message, int] = WeakKeyDictionary()


def count_usage(model: Model, request: Request, completion: Completion) -> Usage:
    sent = sum(_count_message(model, message) for message in request.messages)
    return Usage(
        input=preamble_item(request.preamble).counted_tokens + sent,
        output=sum(count_tokens(text_in_part(part)) for part in completion.parts),
    )


def _count_message(model: Model, message: Message) -> int:
    if message not in _text_tokens:
        _text_tokens[message] = count_tokens(text_in(message)) + FRAMING_TOKENS
    images = (image_tokens(model, image.width, image.height) for image in images_in(message))
    return _text_tokens[message] + sum(images)
