"""What is known of providers and model families, besides windows and prices."""

import re
from dataclasses import dataclass, field
from typing import Any

from nightloom.config.models import Api


@dataclass(frozen=True)
class Preset:
    api: Api
    base_url: str | None
    url_variables: tuple[str, ...] = ()
    key_variables: tuple[str, ...] = ()
    """The first that is set holds the key."""
    key_is_optional: bool = False
    usual_path: str = "/"
    """Completes an address that has no path."""
    price_list: str | None = None
    """The provider's id in genai-prices."""
    vision: bool = False
    """Assumed of a model from no known family."""
    openai_fields: bool = False
    """Likewise."""
    max_images: int = 90
    max_request_bytes: int = 20_000_000
    quirks: dict[str, Any] = field(default_factory=dict)


def _openai(api: Api) -> Preset:
    return Preset(
        api,
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL",),
        ("OPENAI_API_KEY",),
        price_list="openai",
        max_images=200,
        max_request_bytes=50_000_000,
    )


def _local(prefix: str, port: int, **quirks: bool) -> Preset:
    return Preset(
        "openai",
        f"http://127.0.0.1:{port}/v1",
        (f"{prefix}_BASE_URL",),
        (f"{prefix}_API_KEY",),
        key_is_optional=True,
        usual_path="/v1",
        quirks=quirks,
    )


PRESETS = {
    "anthropic": Preset(
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL",),
        ("ANTHROPIC_API_KEY",),
        price_list="anthropic",
        vision=True,
        max_request_bytes=32_000_000,
    ),
    "openai": _openai("openai"),
    "openai-responses": _openai("openai-responses"),
    "gemini": Preset(
        "gemini",
        "https://generativelanguage.googleapis.com",
        ("GEMINI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        price_list="google",
        vision=True,
        max_images=200,
    ),
    "openrouter": Preset(
        "openai",
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_BASE_URL",),
        ("OPENROUTER_API_KEY",),
        price_list="openrouter",
        quirks={"nested_effort": True, "openai_fields": False},
    ),
    "azure": Preset(
        "openai",
        None,
        ("AZURE_OPENAI_ENDPOINT",),
        ("AZURE_OPENAI_API_KEY",),
        usual_path="/openai/v1",
        price_list="azure",
        openai_fields=True,
        max_images=50,
    ),
    "ollama": _local("OLLAMA", 11434, truncates_silently=True, openai_fields=False),
    "vllm": _local("VLLM", 8000),
    "llama.cpp": _local("LLAMA_CPP", 8080),
}

DEFAULT_MODELS = (
    "anthropic/claude-sonnet-5-6",
    "openai-responses/gpt-6.2-sol",
    "gemini/gemini-3.8-flash",
    "openrouter/anthropic/claude-sonnet-5.6",
)

_AT_OPENAI = r"[/.]api\.openai\.com\S*"
_MISTRAL = r"(mi[sx]|mini|magi|dev|code|pix)s?tral"

# Matched against "base URL, space, model id". Every row that matches applies; the later wins.
_TRAITS: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"claude", {"vision": True, "max_tokens": 32_000, "cache_marks": True}),
    (r"claude-[a-z]+-4(?![.-][6-9]\b)|claude-3[.-]7", {"thinking": "budget"}),
    (r"claude-3(?![.-]7)", {"thinking": "none", "max_tokens": 4096}),
    (r"claude-opus-4[.-][7-9]\b", {"hides_thinking": True}),
    (r"claude-[a-z]+-[5-9]", {"always_thinks": True, "hides_thinking": True}),
    (r"claude-[a-z]+-(5[.-][1-9]\b|[6-9])", {"binds_thinking": True}),
    # Azure hosts these too, and refuses OpenAI's fields for them.
    (rf" \S*(deepseek|kimi|{_MISTRAL})", {"openai_fields": False}),
    (rf"[ /](gpt-\d|o\d)|{_AT_OPENAI}", {"openai_fields": True}),
    (r"[ /]gpt-[34]", {"thinking": "none", "max_tokens": 4096}),
    (r"[ /]gpt-4(o|\.\d)", {"vision": True, "max_tokens": 16_384}),
    (r"[ /](gpt-[5-9]|o\d)", {"vision": True, "max_tokens": 32_000}),
    (r"[ /](o\d|gpt-5(?!\.)|gpt-[6-9]|gpt-.*-(codex|pro))", {"always_thinks": True}),
    (r"[ /]gpt-5\.\d-pro", {"raised_efforts": (("low", "medium"),)}),
    (r"[ /]gpt-5-pro", {"raised_efforts": (("low", "high"), ("medium", "high"))}),
    (r"gpt-oss", {"always_thinks": True}),
    (r"[ /]o[13]-mini", {"vision": False}),
    (r"[ /]gpt-4o-2024-05-13", {"max_tokens": 4096}),
    (r"[ /]gpt-[\d.]+-chat", {"thinking": "none", "max_tokens": 16_384}),
    # Chat Completions lacks these models, or refuses them tools while they reason.
    (
        rf"({_AT_OPENAI}|/openai/v1) (gpt-(5\.[4-9]|[6-9])|(gpt-|o\d).*(codex|-pro))",
        {"api": "openai-responses"},
    ),
    (rf"{_AT_OPENAI} gpt-(5\.[6-9]|[6-9])", {"cache_breakpoints": True}),
    (r"[ /]gpt-(6\.[2-9]|[7-9])", {"appends_instructions": True}),
    (r"[ /]gemini-", {"vision": True, "max_tokens": 32_000, "always_thinks": True}),
    (r"[ /]gemini-3-pro", {"raised_efforts": (("medium", "high"),)}),
    (r"[ /]gemini-2\.5", {"thinking": "budget"}),
    (r"[ /]gemini-2\.5-flash", {"always_thinks": False}),
    (r"[ /]gemini-(1|2\.0)", {"thinking": "none", "max_tokens": 8192}),
    (r"deepseek", {"needs_reasoning_content": True}),
    (_MISTRAL, {"mistral_rules": True}),
    (r"//api\.groq\.com", {"max_images": 5, "max_request_bytes": 4_000_000}),
    (r":11434\b", {"truncates_silently": True}),
)

# OpenAI's published windows include 128,000 tokens that only the reply may use.
INPUT_LIMITS = {400_000: 272_000, 1_050_000: 922_000}


def traits_of(preset: Preset, base_url: str, model_id: str) -> dict[str, Any]:
    """Values for fields of `Model` and `Quirks`."""
    traits: dict[str, Any] = {
        "api": preset.api,
        "vision": preset.vision,
        "openai_fields": preset.openai_fields,
        "max_tokens": 8192,
        "max_images": preset.max_images,
        "max_request_bytes": preset.max_request_bytes,
    }
    for pattern, values in _TRAITS:
        if re.search(pattern, f"{base_url} {model_id}", re.IGNORECASE):
            traits |= values
    return traits | preset.quirks
