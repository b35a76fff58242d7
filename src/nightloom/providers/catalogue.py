"""From a model's name to everything needed to call it."""

import os
from collections.abc import Iterable
from dataclasses import fields, replace
from difflib import get_close_matches

import httpx

from nightloom.config.job import Job
from nightloom.config.models import ModelSettings, PriceSettings, ProviderSettings
from nightloom.errors import BadInput
from nightloom.providers.model import Model, Price, Quirks
from nightloom.providers.presets import DEFAULT_MODELS, INPUT_LIMITS, PRESETS, Preset, traits_of
from nightloom.providers.price_list import Listing, find_listing, listed_ids

_VENDORS = ("anthropic", "openai", "gemini")


class Catalogue:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._presets = PRESETS | {
            name: _configured(PRESETS.get(name), settings)
            for name, settings in job.providers.items()
        }
        self._resolved: dict[str, Model] = {}

    @property
    def key_variables(self) -> tuple[str, ...]:
        presets = [*PRESETS.values(), *self._presets.values()]
        return tuple(dict.fromkeys(name for preset in presets for name in preset.key_variables))

    def default_name(self) -> str:
        if chosen := self._job.model or self._job.model_roles.default:
            return chosen
        variables = []
        for name in DEFAULT_MODELS:
            candidates = self._presets[name.partition("/")[0]].key_variables
            if _first_set(candidates):
                return name
            variables.append(candidates[0])
        raise BadInput(
            f"No API key is set: set one of {', '.join(variables)}, "
            "or name a model on your own server with --model."
        )

    def resolve(self, name: str) -> Model:
        if name not in self._resolved:
            self._resolved[name] = self._build(*self._split(name))
        return self._resolved[name]

    def _split(self, name: str) -> tuple[str, str]:
        provider, slash, model_id = name.partition("/")
        if not slash:
            return self._provider_of(name), name
        if provider == "google" and provider not in self._presets:  # As oh-my-pi names it.
            provider = "gemini"
        if provider not in self._presets:
            raise BadInput(
                f"The provider {provider!r} is unknown{_suggestion(provider, self._presets)}: "
                f"use one of {', '.join(self._presets)}, or add it under `providers`."
            )
        if not model_id:
            raise BadInput(f"{name!r} names no model: write it as provider/id.")
        return provider, model_id

    def _provider_of(self, model_id: str) -> str:
        owners = [name for name in self._presets if f"{name}/{model_id}" in self._job.models]
        owners = owners or [
            vendor
            for vendor in _VENDORS
            if find_listing(PRESETS[vendor].price_list, model_id) and _is_own(vendor, model_id)
        ]
        if len(owners) > 1:
            choices = " or ".join(f"{owner}/{model_id}" for owner in owners)
            raise BadInput(f"Several providers have the model {model_id!r}: write {choices}.")
        if not owners:
            known = [name for vendor in _VENDORS for name in self._names_at(vendor)]
            raise BadInput(
                f"The model {model_id!r} is unknown{_suggestion(model_id, known)}: "
                "write it as provider/id."
            )
        return owners[0]

    def _names_at(self, provider: str) -> list[str]:
        ids = listed_ids(self._presets[provider].price_list)
        return [f"{provider}/{x}" for x in ids if _is_own(provider, x)] + list(self._job.models)

    def _settings(self, provider: str, model_id: str) -> ModelSettings:
        """Settings under the bare id, which is where a flag puts them, win."""
        found = [self._job.models.get(key) for key in (f"{provider}/{model_id}", model_id)]
        return ModelSettings(
            **{key: value for each in found if each for key, value in each if value is not None}
        )

    def _build(self, provider: str, model_id: str) -> Model:
        name, preset = f"{provider}/{model_id}", self._presets[provider]
        settings = self._settings(provider, model_id)
        base_url = _base_url(provider, preset)
        traits = traits_of(preset, base_url, model_id)
        listing = self._listing(provider, model_id, settings)
        assert listing.context_window
        target = settings.context_promotion_target
        return Model(
            name=name,
            id=model_id,
            provider=provider,
            api=traits["api"],
            base_url=base_url,
            key_variable=_key_variable(preset),
            context_window=listing.context_window,
            max_tokens=_reply_cap(settings, traits["max_tokens"], listing.context_window),
            vision=traits["vision"] if settings.vision is None else settings.vision,
            price=listing.price,
            long_context_prices=listing.long_context_prices,
            promotion_target=target and self._qualified(target, provider),
            effort=self._job.thinking,
            max_images=settings.max_images or traits["max_images"],
            max_request_bytes=traits["max_request_bytes"],
            quirks=Quirks(**{f.name: traits[f.name] for f in fields(Quirks) if f.name in traits}),
        )

    def _listing(self, provider: str, model_id: str, settings: ModelSettings) -> Listing:
        preset, window = self._presets[provider], settings.context_window
        price = _stated_price(settings.price, model_id) if settings.price else None
        if window and price:
            return Listing(window, price)
        listed = find_listing(preset.price_list, model_id)
        if listed and not window:
            window = listed.context_window or (1_000_000 if provider == "gemini" else 0)
            window = INPUT_LIMITS.get(window, window)
        if not window:
            name = f"{provider}/{model_id}"
            others = [] if listed else [each for each in self._names_at(provider) if each != name]
            raise BadInput(
                f"The context window of {name} is unknown{_suggestion(name, others)}: correct "
                "the name, or give --context-window or `contextWindow` under `models`."
            )
        if price or not listed:
            return Listing(window, price)
        return replace(listed, context_window=window)

    def _qualified(self, name: str, provider: str) -> str:
        """An id may hold slashes itself, as on OpenRouter and vLLM."""
        owner, slash, _ = name.partition("/")
        return name if slash and owner in self._presets else f"{provider}/{name}"


def _is_own(provider: str, model_id: str) -> bool:
    """Google's price list also has the models of others that Vertex hosts."""
    return provider != "gemini" or model_id.startswith("gem")


def _configured(preset: Preset | None, settings: ProviderSettings) -> Preset:
    preset = preset or Preset("openai", None)
    if settings.base_url:
        preset = replace(preset, base_url=settings.base_url, url_variables=())
    if settings.api_key_env:
        preset = replace(preset, key_variables=(settings.api_key_env,), key_is_optional=False)
    return replace(preset, api=settings.api or preset.api)


def _first_set(variables: tuple[str, ...]) -> str | None:
    return next((name for name in variables if os.environ.get(name, "").strip()), None)


def _key_variable(preset: Preset) -> str | None:
    required = preset.key_variables and not preset.key_is_optional
    return _first_set(preset.key_variables) or (preset.key_variables[0] if required else None)


def _base_url(provider: str, preset: Preset) -> str:
    variable = _first_set(preset.url_variables)
    text = os.environ[variable].strip() if variable else preset.base_url
    try:
        url = httpx.URL(text or "")
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        setting = variable or next(iter(preset.url_variables), f"providers.{provider}.baseUrl")
        raise BadInput(
            f"The provider {provider} has no usable address: set {setting} to an http or https URL."
        )
    if url.path == "/":
        url = url.copy_with(path=preset.usual_path)
    return str(url).rstrip("/")


def _reply_cap(settings: ModelSettings, usual: int, window: int) -> int:
    """A stated cap stands unless it would leave the conversation less than half the window."""
    if settings.max_tokens and settings.max_tokens <= window // 2:
        return settings.max_tokens
    return max(min(settings.max_tokens or usual, window // 4), 1)


def _stated_price(stated: PriceSettings, model_id: str) -> Price:
    """A rate that is left out is the dearest in use, so that spend is never under-counted."""
    read, write = stated.cache_read, stated.cache_write
    if read is None and "claude" in model_id.lower():
        read = stated.input / 10
    return Price(stated.input, stated.output, read, stated.input * 1.25 if write is None else write)


def _suggestion(word: str, known: Iterable[str]) -> str:
    close = get_close_matches(word, list(known), n=1)
    return f" (did you mean {close[0]}?)" if close else ""
