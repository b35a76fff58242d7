"""Requests to the server. Each is bounded in time, however the server behaves."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any
from urllib.parse import quote

import httpx

from nightloom.config.memory import HindsightSettings
from nightloom.memory.base import MemoryFailure
from nightloom.records import Json
from nightloom.session.excerpts import one_line
from nightloom.stopping import StopSignal


class HindsightFailure(MemoryFailure):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500


class Refused(HindsightFailure):
    """One request was refused for its content. The next may well be accepted."""


class Client:
    def __init__(self, settings: HindsightSettings, note: Callable[[str], None]) -> None:
        self.stop = StopSignal()
        self._settings, self._note = settings, note
        self.name = f"Hindsight at {settings.api_url}"
        headers = {"user-agent": "nightloom"}
        if settings.api_token:
            headers["authorization"] = f"Bearer {settings.api_token.get_secret_value()}"
        self._http = httpx.Client(headers=headers)

    def request(
        self, method: str, *path: str, body: Json | None = None, ms: int | None = None, **query: Any
    ) -> Json:
        """`path` follows /banks. A thread does the waiting, since a timeout is only per read."""
        seconds, began = (ms or self._settings.request_timeout_ms) / 1000, time.monotonic()
        route = "/".join(("/v1/default/banks", *(quote(part, safe="") for part in path)))
        request = self._http.build_request(
            method, self._settings.api_url + route, json=body, params=query, timeout=seconds
        )
        answer: Future[Json] = Future()
        woken = threading.Event()
        answer.add_done_callback(lambda _: woken.set())
        with self.stop.interrupting(woken.set):
            threading.Thread(target=self._exchange, args=(request, answer), daemon=True).start()
            woken.wait(seconds)
        if self._settings.debug:
            ending = (answer.exception() or "ok") if answer.done() else "no answer"
            figures = f"{len(request.content):,} bytes · {time.monotonic() - began:.2f} s"
            self._note(f"hindsight · {method} {route} · {figures} · {ending}")
        if not answer.done():
            self.stop.check()
            raise self.too_slow(seconds)
        return answer.result()

    def too_slow(self, seconds: float) -> HindsightFailure:
        return HindsightFailure(
            f"{self.name} did not answer in {seconds:g} s: check it, or raise the timeouts."
        )

    def unintelligible(self) -> HindsightFailure:
        return HindsightFailure(f"{self.name} gave an unknown kind of answer: check apiUrl.", 200)

    def close(self, reason: MemoryFailure) -> None:
        self.stop.stop(reason)
        self._http.close()

    def _exchange(self, request: httpx.Request, answer: "Future[Json]") -> None:
        try:
            answer.set_result(self._read(self._http.send(request)))
        except HindsightFailure as failure:
            answer.set_exception(failure)
        except httpx.TimeoutException:
            answer.set_exception(self.too_slow(request.extensions["timeout"]["read"]))
        except Exception as error:
            cause = one_line(str(error), 200).rstrip(".")
            message = f"{self.name} is out of reach ({cause}): start it, or correct apiUrl."
            answer.set_exception(HindsightFailure(message))

    def _read(self, response: httpx.Response) -> Json:
        status = response.status_code
        if not response.is_success:
            fix = "set HINDSIGHT_API_TOKEN" if status in (401, 403) else "check the server"
            detail = one_line(response.text, 200)
            kind = Refused if status in (400, 409, 413, 422) else HindsightFailure
            raise kind(f"{self.name} answered {status} ({detail}): {fix}.", status)
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise self.unintelligible() from None
