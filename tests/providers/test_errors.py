import time
from email.utils import formatdate

import pytest

from nightloom.config.models import Retry
from nightloom.outcomes import Outcome
from nightloom.providers.errors import ProviderError, retry_delay, vendor_failure
from tests.providers.helpers import model_for


def classify(status, message, headers=None, **fields):
    body = {"error": {"message": message, **fields}}
    return vendor_failure(model_for("openai"), status, body, headers)


@pytest.mark.parametrize(
    ("message", "window"),
    [
        ("prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        ("input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000", 200_000),
        ("This model's maximum context length is 128,000 tokens. You sent 130000.", 128_000),
        ("Input tokens exceed the configured limit of 272000 tokens.", 272_000),
        ("The input token count (99) exceeds the maximum number of tokens allowed (32768).", 32768),
        ("request (6180 tokens) exceeds the available context size (4096 tokens)", 4096),
        ("Input length (9000) exceeds model's maximum context length (8192).", 8192),
        ("Your input exceeds the context window of this model.", None),
        ("Please reduce the length of the messages or completion.", None),
    ],
)
def test_an_overflow_gives_the_limit_that_it_names(message, window):
    error = classify(400, message)
    assert (error.kind, error.window) == ("overflow", window)


@pytest.mark.parametrize(
    ("status", "message", "fields", "kind"),
    [
        (400, "Your credit balance is too low", {}, "quota"),
        (429, "Check your plan", {"code": "insufficient_quota"}, "quota"),
        (429, "No", {"code": "credit_balance_exhausted"}, "quota"),
        (429, "No", {"code": "project_spend_limit_exceeded"}, "quota"),
        (429, "No", {"code": "organization_usage_limit_exceeded"}, "quota"),
        (403, "Key limit exceeded (total limit)", {}, "quota"),
        (403, "No", {"metadata": {"limit_source": "openrouter_workspace_budget"}}, "quota"),
        (402, "No", {"metadata": {"limit_source": "openrouter_credits"}}, "quota"),
        (402, "No", {"metadata": {"limit_source": "openrouter_in_flight_budget"}}, "throttled"),
        (429, "Quota exceeded", {"details": [{"quotaId": "RequestsPerDay"}]}, "quota"),
        (429, "Quota exceeded", {"details": [{"quotaId": "RequestsPerMinute"}]}, "throttled"),
        (413, "Request too large for model x on tokens per minute (TPM)", {}, "quota"),
        (413, "Too big", {"type": "request_too_large"}, "too-many-bytes"),
        (500, "image input is not supported", {}, "too-many-bytes"),
        (404, "No endpoints found that support image input", {}, "too-many-bytes"),
        (500, "this model is missing data required for image input", {}, "too-many-bytes"),
        (500, "this model only supports one image while more were requested", {}, "too-many-bytes"),
        (400, "model does not support multimodal requests.", {}, "too-many-bytes"),
        (400, "facebook/opt-125m is not a multimodal model", {}, "too-many-bytes"),
        (400, "API key not valid. Please pass a valid API key.", {}, "auth"),
        (400, "Bad call", {"code": "tool_use_failed", "failed_generation": "per day"}, "transient"),
        (200, "Slow down", {"type": "rate_limit_error"}, "throttled"),
        (200, "Bad field", {"type": "invalid_request_error"}, "invalid"),
        (200, "Wrong region", {"code": "data_residency_mismatch"}, "invalid"),
        (200, "Oops", {"code": "server_error"}, "transient"),
        (408, "Timed out", {}, "transient"),
    ],
)
def test_the_body_decides_before_the_status(status, message, fields, kind):
    assert classify(status, message, **fields).kind == kind


@pytest.mark.parametrize(
    ("status", "message", "fields"),
    [
        (400, "Filtered", {"code": "content_filter"}),
        (200, "Blocked", {"code": "misalignment_policy_violation"}),
        (200, "No", {"code": 403, "metadata": {"error_type": "content_policy_violation"}}),
        (403, "Flagged", {"metadata": {"flagged_input": "Raise the rate limit"}}),
        (403, "Request blocked: prompt injection patterns detected", {}),
    ],
)
def test_a_filtered_request_is_blocked_and_not_sent_again(status, message, fields):
    error = classify(status, message, **fields)
    assert (error.outcome, error.retryable, error.is_outage) == (Outcome.BLOCKED, False, False)


def test_the_server_may_overrule_retrying():
    assert not classify(500, "No", {"x-should-retry": "false"}).retryable
    assert classify(400, "Again", {"x-should-retry": "true"}).retryable


def test_the_asked_wait_is_read_in_every_form():
    def wait(headers, **fields):
        return classify(429, "Wait", headers, **fields).retry_after

    assert wait({"retry-after-ms": "1500", "retry-after": "9"}) == 1.5
    assert 0 < wait({"retry-after": formatdate(time.time() + 600, usegmt=True)}) <= 600
    assert wait({}, details=[{"retryDelay": "36s"}]) == 36
    assert wait({"retry-after": "nan"}) is None


def test_waits_double_up_to_a_ceiling_and_honour_the_server():
    for attempt, full in [(1, 1), (4, 8), (5000, 300)]:
        assert 0.75 * full <= retry_delay(ProviderError("x"), attempt, Retry()) <= full
    assert 40 <= retry_delay(ProviderError("x", retry_after=40), 1, Retry()) <= 48


def test_a_long_message_becomes_one_short_line():
    message = str(classify(400, "many\nwords " * 5000))
    assert "\n" not in message
    assert len(message) < 600
