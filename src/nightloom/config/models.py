"""Settings for models and their providers."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from nightloom.config.section import NonBlank, OneOrMore, Section

Api = Literal["anthropic", "openai", "openai-responses", "gemini"]
Effort = Literal["off", "low", "medium", "high"]


class PriceSettings(Section):
    """Dollars per million tokens."""

    input: NonNegativeFloat
    """For input that is not cached."""
    output: NonNegativeFloat
    """For output, reasoning included."""
    cache_read: NonNegativeFloat | None = None
    """The default is `input`, or a tenth of it for Claude."""
    cache_write: NonNegativeFloat | None = None
    """The default is a quarter more than `input`."""


class ModelSettings(Section):
    context_window: PositiveInt | None = None
    """Tokens that one request may hold."""
    max_tokens: PositiveInt | None = None
    """Tokens that one reply may hold."""
    vision: bool | None = None
    """Whether the model reads images."""
    max_images: PositiveInt | None = None
    """Images that one request may hold."""
    price: PriceSettings | None = None
    context_promotion_target: NonBlank | None = None
    """A model with a larger window, to move to instead of compacting."""


class ProviderSettings(Section):
    api: Api | None = None
    """The protocol that the server speaks."""
    base_url: NonBlank | None = None
    """The server's address."""
    api_key_env: NonBlank | None = None
    """The variable that holds the key. Leave it out for a server that needs none."""


class ModelRoles(Section):
    default: NonBlank | None = None
    """Does the work, unless `model` is set."""
    smol: NonBlank | None = None
    """Writes summaries and memories."""
    slow: NonBlank | None = None
    """Takes over for the last attempt at red checks."""


class Retry(Section):
    """How long to wait for a provider."""

    attempts: PositiveInt = 12
    """Requests for one reply, the first included."""
    base_delay_seconds: NonNegativeFloat = 1
    """The first wait. Each later one doubles, up to five minutes."""
    idle_seconds: PositiveFloat = 300
    """A stream that brings nothing new for this long is given up."""
    fallback_models: OneOrMore = ()
    """Models to move to, in order, after an outage or when quota runs out."""
