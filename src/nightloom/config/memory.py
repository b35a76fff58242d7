"""Settings for what one run tells the next."""

import os
import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, SecretStr, ValidationError

from nightloom.config.section import NonBlank, Section, demand_of
from nightloom.errors import BadInput

Backend = Literal["off", "local", "hindsight"]
Scoping = Literal["global", "per-project", "per-project-tagged"]


def _as_address(text: str) -> str:
    url = urlsplit(text)
    if not re.fullmatch(r"https?://[^\s@?#]+", text) or not url.hostname or url.port == 0:
        raise ValueError("should be an address without a login, such as http://localhost:8888")
    return text.rstrip("/")


def _as_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]+", text := token.get_secret_value().strip()):
        raise ValueError("should be the token alone, in ASCII and without spaces")
    return SecretStr(text)


def _as_bank_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w .:@-]{0,63}", text):
        raise ValueError("should be up to 64 letters, digits, dashes, underscores, dots and colons")
    return text


BankName = Annotated[NonBlank, AfterValidator(_as_bank_name)]
Milliseconds = Annotated[int, Field(gt=0, le=3_600_000)]


class MemorySettings(Section):
    backend: Backend = "off"
    """Where lessons are kept: nowhere, in the store, or on a Hindsight server."""


class LocalMemorySettings(Section):
    summary_injection_token_limit: Annotated[int, Field(ge=200)] = 2_000
    """The most that local memory adds to the prompt."""
    phase1_input_token_limit: Annotated[int, Field(ge=200, alias="phase1InputTokenLimit")] = 12_000
    """The most of a session that its summariser reads."""


class HindsightSettings(Section):
    """Each has a variable that wins over it: `apiUrl` has HINDSIGHT_API_URL, and so on."""

    api_url: Annotated[NonBlank, AfterValidator(_as_address)] = "http://localhost:8888"
    """The server: your own, or Hindsight Cloud."""
    api_token: Annotated[SecretStr, AfterValidator(_as_token)] | None = None
    """Sent as a bearer token, and never stored with a session."""
    bank_id: BankName = "nightloom"
    """The bank's name."""
    bank_id_prefix: BankName | None = None
    """Goes before the bank's name."""
    agent_name: BankName | None = None
    """Goes after the bank's name."""
    scoping: Scoping = "per-project-tagged"
    """One memory for all repositories, a bank for each, or a tag for each in one bank."""
    dynamic_bank_id: bool | None = None
    """True is short for `scoping: per-project`."""
    bank_mission: NonBlank | None = None
    """What the bank is for. It guides `reflect`."""
    retain_mission: NonBlank | None = None
    """What the server should extract from a retain."""
    auto_recall: bool = True
    """Recall before a session's first turn."""
    auto_retain: bool = True
    """Retain the conversation. If false, only the `retain` tool's notes are sent."""
    retain_mode: Literal["full-session", "last-turn"] = "full-session"
    """Append to one document, or make each retain a document of its own."""
    retain_every_n_turns: PositiveInt = 10
    """Model replies between two retains."""
    retain_overlap_turns: NonNegativeInt = 0
    """With `last-turn`, earlier turns that are sent again as context."""
    retain_context: NonBlank = "nightloom"
    """Tells the server where a retain comes from."""
    recall_budget: Literal["low", "mid", "high"] = "mid"
    """How hard the server searches."""
    recall_max_tokens: PositiveInt = 1024
    """The most that one recall returns."""
    recall_context_turns: PositiveInt = 1
    """How many of the latest prompts make up the automatic recall's query."""
    recall_max_query_chars: PositiveInt = 800
    """Longer queries are cut."""
    recall_types: tuple[Literal["world", "experience", "observation"], ...] = (
        "world",
        "experience",
    )
    """The kinds of memory to recall."""
    debug: bool = False
    """Print a line for each request to the server."""
    request_timeout_ms: Milliseconds = 10_000
    """For requests other than recall, retain and reflect."""
    recall_timeout_ms: Milliseconds = 10_000
    """For one recall."""
    retain_timeout_ms: Milliseconds = 10_000
    """For one retain, and for all that are still unsent when a session ends."""
    reflect_timeout_ms: Milliseconds = 120_000
    """For one reflect."""

    def in_effect(self) -> "HindsightSettings":
        """With this process's variables on top, and `dynamicBankId` folded into `scoping`."""
        settings = HindsightSettings()
        for layer in (self, _from_variables()):
            given = {name: getattr(layer, name) for name in layer.model_fields_set}
            if layer.dynamic_bank_id:
                given.setdefault("scoping", "per-project")
            elif layer.dynamic_bank_id is False and settings.scoping == "per-project":
                given.setdefault("scoping", "per-project-tagged")
            settings = settings.model_copy(update=given)
        return settings


def _from_variables() -> HindsightSettings:
    given: dict[str, object] = {}
    for name in HindsightSettings.model_fields:
        if text := os.environ.get(f"HINDSIGHT_{name.upper()}", "").strip():
            given[name] = re.split(r"\s*,\s*", text) if name == "recall_types" else text
    try:
        return HindsightSettings.model_validate(given, by_alias=False, by_name=True)
    except ValidationError as error:
        problem = error.errors()[0]
        variable = f"HINDSIGHT_{str(problem['loc'][0]).upper()}"
        raise BadInput(f"{variable} {demand_of(problem)}: correct it, or unset it.") from None
