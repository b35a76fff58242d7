"""Ollama drops input beyond its window without a word. Only its token count gives that away."""

import re
from weakref import WeakKeyDictionary

from nightloom.providers.errors import Failure, failure
from nightloom.providers.messages import (
    Message,
    Request,
    ToolMessage,
    Usage,
    UserMessage,
    calls_of,
    text_of,
)
from nightloom.providers.model import Model

# Tokenizers seldom put two of these into one token.
_WORD = re.compile(r"[^\w\s]+\w*|\w+")
_FEWEST_TOKENS_PER_WORD = 0.8
_SMALLEST_WINDOW = 2048
_counted: WeakKeyDictionary[Message, int] = WeakKeyDictionary()


def check_nothing_was_dropped(model: Model, request: Request, usage: Usage | None) -> None:
    if not usage or not usage.input:
        return
    words = len(_WORD.findall(request.preamble.system)) + sum(map(_words_in, request.messages))
    at_least = int(words * _FEWEST_TOKENS_PER_WORD)
    if at_least > max(usage.input, _SMALLEST_WINDOW):
        raise failure(
            model,
            Failure.OVERFLOW,
            f"the server read {usage.input} of at least {at_least} tokens; "
            "OLLAMA_CONTEXT_LENGTH sets its window",
            window=max(1 << (usage.input - 1).bit_length(), _SMALLEST_WINDOW),
        )


def _words_in(message: Message) -> int:
    if message not in _counted:
        if isinstance(message, UserMessage):
            texts = [item for item in message.content if isinstance(item, str)]
        elif isinstance(message, ToolMessage):
            texts = [message.text]
        else:
            values = [v for call in calls_of(message.parts) for v in call.arguments.values()]
            texts = [text_of(message.parts), *map(str, values)]
        _counted[message] = sum(len(_WORD.findall(text)) for text in texts)
    return _counted[message]
