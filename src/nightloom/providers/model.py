"""One model on one server: its limits, its price and its quirks."""

import os
from dataclasses import dataclass
from typing import Literal

from nightloom.config.models import Api, Effort
from nightloom.errors import BadInput
from nightloom.providers.messages import Usage


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens."""

    input: float
    output: float
    cache_read: float | None
    """None when it is not known. Cached tokens then count as plain input."""
    cache_write: float

    def cost(self, usage: Usage) -> float:
        uncached = max(usage.input - usage.cache_read - usage.cache_write, 0)
        return (
            uncached * self.input
            + usage.cache_read * (self.input if self.cache_read is None else self.cache_read)
            + usage.cache_write * self.cache_write
            + usage.output * self.output
        ) / 1e6


@dataclass(frozen=True)
class Quirks:
    """Where a server or a model departs from the common form of its API."""

    thinking: Literal["none", "budget", "effort"] = "effort"
    """How reasoning is asked for: not at all, by a number of tokens, or by a word."""
    always_thinks: bool = False
    """Reasoning cannot be switched off, so `off` means the lowest effort."""
    raised_efforts: tuple[tuple[Effort, Effort], ...] = ()
    """Efforts that the model refuses, each with the one to ask for in its place."""
    hides_thinking: bool = False
    """The stream is silent while the model thinks, unless a summary is asked for."""
    binds_thinking: bool = False
    """Thinking is valid only after the very history that it followed."""
    cache_marks: bool = False
    """Chat Completions caches only what `cache_control` marks."""
    cache_breakpoints: bool = False
    """Responses finds a cached prefix only where a request ended or had a breakpoint."""
    appends_instructions: bool = False
    """Responses puts `instructions` after the input, where they are never cached."""
    openai_fields: bool = False
    """Takes `prompt_cache_key`, and `max_completion_tokens` in place of `max_tokens`."""
    nested_effort: bool = False
    """Takes `reasoning.effort` in place of `reasoning_effort`."""
    needs_reasoning_content: bool = False
    """Every assistant message needs the field, even if empty."""
    mistral_rules: bool = False
    """Call ids are nine alphanumerics, and no user message may follow a tool message."""
    truncates_silently: bool = False
    """Input beyond the server's window is dropped without an error."""


@dataclass(frozen=True)
class Model:
    name: str
    """`provider/id`."""
    id: str
    provider: str
    api: Api
    base_url: str
    context_window: int
    max_tokens: int
    key_variable: str | None = None
    vision: bool = False
    price: Price | None = None
    long_context_prices: tuple[tuple[int, Price], ...] = ()
    """In rising order: a request with more input than this pays that price for all of it."""
    promotion_target: str | None = None
    effort: Effort | None = None
    max_images: int = 90
    max_request_bytes: int = 20_000_000
    quirks: Quirks = Quirks()

    @property
    def has_credentials(self) -> bool:
        try:
            self.read_key()
        except BadInput:
            return False
        return True

    def read_key(self) -> str | None:
        """Read on each use, so that no model object holds a secret."""
        if self.key_variable is None:
            return None
        key = os.environ.get(self.key_variable, "").strip()
        if not key:
            raise BadInput(f"{self.name} needs an API key: set {self.key_variable}.")
        if not (key.isascii() and key.isprintable()):
            raise BadInput(
                f"{self.key_variable} holds a line break or another character that no API key "
                "has: copy the key again."
            )
        return key

    def price_at(self, input_tokens: int) -> Price | None:
        passed = [price for start, price in self.long_context_prices if input_tokens > start]
        return passed[-1] if passed else self.price

    def cost(self, usage: Usage) -> float | None:
        """Dollars for one request."""
        price = self.price_at(usage.input)
        return price.cost(usage) if price else None
