"""Why a request failed, and whether and when to send it again."""

import json
import random
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from enum import StrEnum
from typing import Any

from nightloom.config.models import Retry
from nightloom.errors import NightloomError
from nightloom.outcomes import Outcome
from nightloom.providers.messages import Usage
from nightloom.providers.model import Model
from nightloom.secrets import MASK, SHORTEST_SECRET

LONGEST_BACKOFF_SECONDS = 300
LONGEST_ASKED_WAIT_SECONDS = 3600
_LONGEST_QUOTE = 400


class Failure(StrEnum):
    TRANSIENT = "transient"
    THROTTLED = "throttled"
    STALE_REASONING = "stale-reasoning"
    """Replayed reasoning was refused. The same client leaves it out of the next attempt."""
    MISSING_REASONING = "missing-reasoning"
    """Every reply must carry `reasoning_content`. The same client adds it from then on."""
    CANNOT_THINK = "cannot-think"
    """The model takes no effort. The same client asks for none from then on."""
    OVERFLOW = "overflow"
    TOO_MANY_BYTES = "too-many-bytes"
    """The request has too many bytes or images, whatever its tokens."""
    QUOTA = "quota"
    REFUSED = "refused"
    """A content filter or a guardrail blocked the request."""
    AUTH = "auth"
    UNKNOWN_MODEL = "unknown-model"
    INVALID = "invalid"


_MENDED_BY_THE_CLIENT = (Failure.STALE_REASONING, Failure.MISSING_REASONING, Failure.CANNOT_THINK)
_OUTCOMES = {
    Failure.REFUSED: Outcome.BLOCKED,
    Failure.AUTH: Outcome.BAD_INPUT,
    Failure.UNKNOWN_MODEL: Outcome.BAD_INPUT,
}


class ProviderError(NightloomError):
    def __init__(
        self,
        message: str,
        kind: Failure = Failure.TRANSIENT,
        *,
        vendor_message: str = "",
        retry_after: float | None = None,
        window: int | None = None,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.vendor_message = vendor_message
        self.retry_after = retry_after
        self.window = window
        """The limit that an overflow message names."""
        self.usage = usage
        """What was billed for a reply that is discarded."""
        self.retryable = kind in (Failure.TRANSIENT, Failure.THROTTLED, *_MENDED_BY_THE_CLIENT)
        self.outcome = _OUTCOMES.get(kind, Outcome.ERROR)

    @property
    def is_too_large(self) -> bool:
        return self.kind in (Failure.OVERFLOW, Failure.TOO_MANY_BYTES)

    @property
    def is_outage(self) -> bool:
        """Another model might well answer."""
        return self.kind in (Failure.TRANSIENT, Failure.THROTTLED, Failure.QUOTA)


def retry_delay(error: ProviderError, attempt: int, settings: Retry) -> float:
    """Seconds to wait after the failure of attempt number `attempt`, counted from 1."""
    if error.kind in _MENDED_BY_THE_CLIENT:
        return 0
    if error.retry_after:
        return min(error.retry_after, LONGEST_ASKED_WAIT_SECONDS) * random.uniform(1, 1.2)
    backoff = settings.base_delay_seconds * 2.0 ** min(attempt - 1, 30)
    return min(backoff, LONGEST_BACKOFF_SECONDS) * random.uniform(0.75, 1)


_SENTENCES = {
    Failure.TRANSIENT: "{name} gave no usable reply ({why}): check the server, or try again later.",
    Failure.THROTTLED: "{name} is rate limited ({why}): try again later, or run fewer at once.",
    Failure.STALE_REASONING: "{name} refused its earlier reasoning ({why}): try again.",
    Failure.MISSING_REASONING: "{name} wants its reasoning back ({why}): try again.",
    Failure.CANNOT_THINK: "{name} cannot reason ({why}): try again, or leave `thinking` out.",
    Failure.OVERFLOW: "The request is too long for {name} ({why}): set its true `contextWindow` "
    "under `models`, or use a model with a larger one.",
    Failure.TOO_MANY_BYTES: "The request is too large for {name} ({why}): lower its `maxImages` "
    "or set `vision: false` under `models`.",
    Failure.QUOTA: "The quota for {name} is used up ({why}): add credit, raise the limit, "
    "or use another model.",
    Failure.REFUSED: "The provider of {name} blocked the request ({why}): reword the task, "
    "or use another model.",
    Failure.AUTH: "{name} refused the credentials ({why}): check {key}.",
    Failure.UNKNOWN_MODEL: "The server does not know {name} ({why}): check the model's name "
    "and the provider's base URL.",
    Failure.INVALID: "{name} rejected the request ({why}): check the model's settings, "
    "and see `nightloom debug sse` for the whole reply.",
}


def failure(model: Model, kind: Failure, why: str, **details: Any) -> ProviderError:
    if len(key := model.read_key() or "") >= SHORTEST_SECRET:
        why = why.replace(key, MASK)
    words = " ".join(why.split()).rstrip(".")
    if len(words) > _LONGEST_QUOTE:
        # Cut between words: half of a secret could no longer be recognised and masked.
        words = words[:_LONGEST_QUOTE].rpartition(" ")[0] + "…"
    key_setting = model.key_variable or f"providers.{model.provider}.apiKeyEnv"
    message = _SENTENCES[kind].format(name=model.name, why=words, key=key_setting)
    return ProviderError(message, kind, vendor_message=why, **details)


# The first match decides. Throttling precedes overflow, as both may speak of too many tokens.
_WORDINGS = (
    # First, because a refusal may quote the request.
    (
        Failure.REFUSED,
        r'"(code|error_type)": "(content_filter|refusal|bio_policy|\w+_policy_violation)"'
        r'|"flagged_input"|^403 request blocked:',
    ),
    # OpenRouter's 402 for credit that running requests hold, which comes free as they end.
    (Failure.THROTTLED, r"openrouter_in_flight_budget"),
    (
        Failure.QUOTA,
        r"insufficient_quota|credit[ _]balance|insufficient (balance|credits)|spend(ing)?[ _]limit"
        r"|api usage limits|usage_limit_exceeded|billing_(error|hard_limit)|per[- ]?day"
        r"|^403 .*(key|budget) limit exceeded|openrouter_(key_limit|(guardrail|workspace)_budget)"
        r"|request too large for .* per min",
    ),
    (Failure.THROTTLED, r"^429 |rate[ _-]?limit|throttl|resource_exhausted|too many requests"),
    (
        Failure.OVERFLOW,
        r"(prompt|input) (is )?too (long|large)|exceeds? (the )?(available |model's )?context"
        r"|context[ _](length|window|size)[ _](has been )?exceed|exceed_context_size"
        r"|input token count.{0,40}exceeds|maximum (context|prompt|model) length"
        r"|reduce the length of the messages|greater than the context length|too many tokens"
        r"|exceeded model token limit|token limit exceeded|input tokens exceed",
    ),
    (
        Failure.TOO_MANY_BYTES,
        r"^413 |request_too_large|(payload|entity) too large|payload size exceeds"
        r"|too (many images|much media)|at most \d+ image|not accept \d+ images"
        r"|image.{0,40}exceeds?\b|maximum (number )?of (\d+ )?images"
        r"|image input is not supported|(not|found that) support image input"
        r"|required for image input|only supports one image|not (a|support) multimodal",
    ),
    (Failure.MISSING_REASONING, r"^400 (?=.*reasoning_content).*(passed back|missing)"),
    (Failure.CANNOT_THINK, r"^400 .*does not support thinking"),
    (
        Failure.STALE_REASONING,
        r"^400 .*(invalid .?signature|(different|earlier) conversation|thought.?signature"
        r"|encrypted.content|of type 'reasoning'|required 'reasoning' item|cannot be modified)",
    ),
    (Failure.AUTH, r"^40[13] |authentication_error|invalid_api_key|api[ _]key[ _](not v|inv)alid"),
    (Failure.UNKNOWN_MODEL, r"^404 |model_not_found|^400 .*(model\b.{0,80} not found|valid model)"),
    (Failure.QUOTA, r"^402 "),
    (Failure.TRANSIENT, r"^(200|408|409|5\d\d) |tool_use_failed"),
)
_WINDOW = re.compile(
    r"(?:> |n_ctx\W+|(?:context|prompt|model) length (?:is|of) (?:only )?"
    r"|context (?:size|length) \(|tokens allowed \(?|configured limit of |token limit: )"
    r"(\d[\d,]{2,11})"
)


def vendor_failure(
    model: Model, status: int, body: Any, headers: Mapping[str, str] | None = None
) -> ProviderError:
    """Classify an error body, which is parsed JSON or text. Inside a stream, `status` is 200."""
    error = _innermost(body)
    message = str(error.get("message") or "").strip() or f"HTTP {status}"
    if status == 200:
        status = _embedded_status(error)
    evidence = {key: value for key, value in error.items() if key != "failed_generation"}
    text = f"{status} {message[:2000]} {json.dumps(evidence)[:8000]}".lower().replace("\n", " ")
    kind = next((kind for kind, wording in _WORDINGS if re.search(wording, text)), Failure.INVALID)
    headers = headers or {}
    named = _WINDOW.search(text) if kind is Failure.OVERFLOW else None
    result = failure(
        model,
        kind,
        message,
        retry_after=_asked_wait(headers, text),
        window=int(named[1].replace(",", "")) if named else None,
    )
    if kind in (Failure.TRANSIENT, Failure.THROTTLED, Failure.INVALID):
        advice = headers.get("x-should-retry", "")
        result.retryable = {"true": True, "false": False}.get(advice, result.retryable)
    return result


def _innermost(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        return _innermost(body[0])
    if not isinstance(body, dict):
        return {"message": body}
    if inner := body.get("error") or body.get("detail"):
        return _innermost(inner)
    return body


def _embedded_status(error: dict[str, Any]) -> int:
    for code in (error.get("code"), error.get("status_code")):
        if isinstance(code, int) and 400 <= code < 600:
            return code
    names = f"{error.get('type')} {error.get('code')}"
    return 400 if re.search(r"invalid_(request|prompt)|image|policy|residency", names) else 200


def _asked_wait(headers: Mapping[str, str], text: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    if date := parsedate_tz(headers.get("retry-after", "")):
        return max(mktime_tz(date) - time.time(), 0)
    in_body = re.search(r'"retrydelay": "(\d+(?:\.\d+)?)s"', text)
    return float(in_body[1]) if in_body else None
