"""The providers of oh-my-pi's models.yml."""

import os
import re
from itertools import product
from typing import Any

from nightloom.config.omp import keys
from nightloom.config.omp.draft import Draft
from nightloom.records import Json

APIS = {
    "anthropic-messages": "anthropic",
    "openai-completions": "openai",
    "google-generative-ai": "gemini",
}
OTHER_APIS = (
    *("openai-codex-responses", "azure-openai-responses", "bedrock-converse-stream"),
    *("google-gemini-cli", "google-vertex"),
)
ENDPOINT = ("api", "baseUrl")


def translate_providers(draft: Draft) -> None:
    for name in draft.names("providers"):
        if isinstance(draft.get("providers", name), dict):
            _provider(draft, name)


def _provider(draft: Draft, name: str) -> None:
    at, provider = ("providers", name), draft.get("providers", name)
    models = _models(draft, name)
    for key, model in product(ENDPOINT, models.values()):
        if key in model:
            provider.setdefault(key, model[key])
    if provider.get("api") in OTHER_APIS or provider.get("auth") == "oauth":
        draft.ignore(*at, why="its API or its login is not supported")
        return
    owner = "gemini" if name == "google" and "baseUrl" not in provider else name
    for model_id, model in models.items():
        if all(model.pop(key, provider.get(key)) == provider.get(key) for key in ENDPOINT):
            draft.put(_model(draft, model, *at, model_id), "models", f"{owner}/{model_id}")
        else:
            draft.note(*at, model_id, why="it needs a provider of its own")
    if isinstance(api := provider.get("api"), str):
        provider["api"] = APIS.get(api, api)
    _key(draft, name)
    for key in keys.OF_A_PROVIDER:
        draft.ignore(*at, key)
    for key in ("models", "modelOverrides", "auth"):
        draft.remove(*at, key)
    if owner != name and draft.get(*at):
        draft.put(draft.remove(*at), "providers", owner)


def _models(draft: Draft, name: str) -> dict[str, Json]:
    try:
        listed: Any = draft.get("providers", name, "models") or []
        models = {str(model.pop("id")): model for model in map(dict, listed)}
        for model_id, override in (draft.get("providers", name, "modelOverrides") or {}).items():
            models[model_id] = models.get(model_id, {}) | override
    except (KeyError, TypeError, ValueError, AttributeError):
        demand = "should have a list of `models`, each with an `id`, or `modelOverrides` by id"
        raise draft.refusal(demand, "providers", name) from None
    return models


def _model(draft: Draft, model: Json, *at: str) -> Json:
    if isinstance(model.get("input"), list):
        model["vision"] = "image" in model.pop("input")
    if isinstance(cost := model.get("cost"), dict) and {"input", "output"} <= cost.keys():
        model["price"] = model.pop("cost")
    for key in (*keys.OF_A_MODEL, "cost"):
        if model.pop(key, None) is not None:
            draft.note(*at, key)
    return model


def _key(draft: Draft, name: str) -> None:
    """`apiKey` may be a variable's name, a command or the key itself. Only a name is taken."""
    at, key = ("providers", name), draft.get("providers", name, "apiKey")
    if key is None:
        return
    if draft.get(*at, "auth") != "none":
        if not _names_a_variable(key):
            key = draft.get(*at, "apiKeyEnv") or re.sub(r"\W", "_", name).upper() + "_API_KEY"
            draft.note(*at, "apiKey", why=f"put the key in {key}")
        draft.put(key, *at, "apiKeyEnv")
    draft.remove(*at, "apiKey")


def _names_a_variable(key: object) -> bool:
    return isinstance(key, str) and (
        key in os.environ or bool(re.fullmatch(r"([A-Z][A-Z0-9]{,15}_)+(KEY|TOKEN|SECRET)", key))
    )
