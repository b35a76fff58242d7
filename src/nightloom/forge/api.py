"""JSON over HTTP to one forge: its token, its rate limits, and failures in words."""

import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, TypeVar

import httpx

from nightloom.errors import NightloomError
from nightloom.forge.servers import Server
from nightloom.outcomes import Outcome
from nightloom.records import Json
from nightloom.secrets import MASK
from nightloom.session.excerpts import one_line
from nightloom.stopping import StopSignal

TRIES = 4
THROTTLED_TRIES = 8
LONGEST_WAIT_SECONDS = 3700
LONGEST_PAUSE_SECONDS = 900
"""When a forge does not say how long to wait."""
REQUEST_SECONDS = 60

T = TypeVar("T")

# Shared by the sessions of a process: one that is throttled holds the others back too.
_throttled_until: dict[str, float] = {}


def unheard(_: str) -> None:
    pass


class ForgeError(NightloomError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.may_pass = status is None or status >= 500
        if status in (401, 403, 404):
            self.outcome = Outcome.BAD_INPUT


class Api:
    def __init__(
        self,
        server: Server,
        *,
        stop: StopSignal,
        retry_seconds: float,
        on_token: Callable[[str], None] = unheard,
        note: Callable[[str], None] = unheard,
    ) -> None:
        self.server = server
        self.stop, self._on_token, self._note = stop, on_token, note
        self._retry_seconds = retry_seconds
        self._renew_token()
        self._client = httpx.Client(timeout=REQUEST_SECONDS, headers={"User-Agent": "nightloom"})

    def close(self) -> None:
        self._client.close()

    def get(self, url: str, **query: str | int) -> Any:
        return self._decode(self._repeating("GET", url, query=query))

    def find(self, url: str, **query: str | int) -> Any:
        """None for what does not exist."""
        try:
            return self.get(url, **query)
        except ForgeError as error:
            if error.status in (404, 422):
                return None
            raise

    def pages(self, url: str, **query: str | int) -> Iterator[Json]:
        """By number, because the address in a Link header may be another host's."""
        for page in count(1):
            response = self._repeating("GET", url, query={**query, "page": page})
            yield from self._decode(response)
            if "next" not in response.links:  # GitLab filters after paging: a page can be empty.
                return

    def change(self, method: str, url: str, body: Json) -> None:
        self._repeating(method, url, body=body)

    def post(self, url: str, body: Json) -> Any:
        return self._decode(self._request("POST", url, body=body))

    def create_once(self, create: Callable[[], T], find: Callable[[], T | None]) -> T:
        """A request that failed may have taken effect, so look before asking again."""

        def attempt() -> T:
            try:
                return create()
            except ForgeError as error:
                if (error.may_pass or error.status in (409, 422)) and (found := find()):
                    return found
                raise

        return self._retrying(attempt)

    def _repeating(self, method: str, url: str, **content: Json) -> httpx.Response:
        return self._retrying(lambda: self._request(method, url, **content))

    def _retrying(self, attempt: Callable[[], T]) -> T:
        for failures in range(TRIES - 1):
            try:
                return attempt()
            except ForgeError as error:
                if not error.may_pass:
                    raise
            self.stop.sleep(self._retry_seconds * 2**failures)
        return attempt()

    def _request(self, method: str, url: str, **content: Json) -> httpx.Response:
        for refusals in range(THROTTLED_TRIES):
            if (wait := _throttled_until.get(self.server.url, 0) - time.monotonic()) > 0:
                self._note(f"{self.server.url} limits its rate · waiting {wait:,.0f} s")
                self.stop.sleep(wait)
            response = self._send(method, url, **content)
            if response.status_code == 401 and self.server.command:
                self._renew_token()
                response = self._send(method, url, **content)
            if response.is_success:
                return response
            asked = _seconds_to_wait(response, refusals)
            if asked is None:
                raise self._refusal(method, url, response, response.status_code)
            if asked > LONGEST_WAIT_SECONDS:
                break
            _throttled_until[self.server.url] = time.monotonic() + asked
        raise self._refusal(method, url, response, 429)

    def _send(
        self, method: str, url: str, query: Json | None = None, body: Json | None = None
    ) -> httpx.Response:
        # A renamed repository redirects. httpx drops the token if that leads to another server.
        try:
            return self._client.request(
                method,
                url,
                params=query,
                json=body,
                headers={"Authorization": f"Bearer {self.token}", "Accept": "application/json"},
                follow_redirects=method == "GET",
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ForgeError(
                f"{self.server.url} cannot be reached ({str(error) or type(error).__name__}): "
                "check the address and the network."
            ) from None

    def _renew_token(self) -> None:
        self.token = self.server.fetch_token()
        self._on_token(self.token)

    def _decode(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise ForgeError(
                f"{self.server.url} does not answer as {self.server.kind} does: "
                "check its `url` and `kind` under `forges`."
            ) from None

    def _refusal(self, method: str, url: str, response: httpx.Response, status: int) -> ForgeError:
        fixes = {
            401: "give it a valid token",
            403: "give the token the right to do that",
            404: "check the repository's name, and that the token may see it",
        }
        fix = fixes.get(status, "try again later" if status >= 429 else "mend that")
        reason = one_line(_reason(response).replace(self.token, MASK), 300).rstrip(".")
        return ForgeError(
            f"{self.server.url} answered {response.status_code} to {method} "
            f"{httpx.URL(url).path} ({reason}): {fix}.",
            status,
        )


def _seconds_to_wait(response: httpx.Response, refusals: int) -> float | None:
    """None unless this is a rate limit. GitHub says 403 to those and to missing rights alike."""
    headers, status = response.headers, response.status_code
    is_spent = headers.get("x-ratelimit-remaining") == "0"
    is_limit = is_spent or "retry-after" in headers or "rate limit" in response.text.lower()
    if status != 429 and not (status == 403 and is_limit):
        return None
    if headers.get("retry-after", "").isdecimal():
        return max(1, int(headers["retry-after"]))
    if is_spent and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(0, int(headers["x-ratelimit-reset"]) - time.time()) + 1
    return min(60 << refusals, LONGEST_PAUSE_SECONDS)


def _reason(response: httpx.Response) -> str:
    try:
        answer = response.json()
        headline = answer.get("message") or answer.get("error_description") or answer.get("error")
        words = [headline, *map(_detail, answer.get("errors") or ())]
    except (ValueError, AttributeError, TypeError):
        words = []
    return ": ".join(map(str, filter(None, words))) or response.reason_phrase


def _detail(error: str | Json) -> str:
    """Of GitHub's validation errors, only the custom ones have a message."""
    if isinstance(error, str):
        return error
    return str(error.get("message") or f"{error.get('field', '')} {error.get('code', '')}".strip())
