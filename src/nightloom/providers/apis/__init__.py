"""The four wire formats. None of this code does any input or output."""

from collections.abc import Callable

from nightloom.config.models import Api
from nightloom.providers.apis import anthropic, chat, gemini, responses
from nightloom.providers.apis.decoding import Decoder
from nightloom.providers.apis.encoding import HttpRequest
from nightloom.providers.messages import Request
from nightloom.providers.model import Model

ENCODERS: dict[Api, Callable[[Model, Request, str | None], HttpRequest]] = {
    "anthropic": anthropic.encode,
    "openai": chat.encode,
    "openai-responses": responses.encode,
    "gemini": gemini.encode,
}
DECODERS: dict[Api, Callable[[Model], Decoder]] = {
    "anthropic": anthropic.AnthropicDecoder,
    "openai": chat.ChatDecoder,
    "openai-responses": responses.ResponsesDecoder,
    "gemini": gemini.GeminiDecoder,
}
