"""One attempt at one reply. Retrying is the caller's business."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from weakref import WeakKeyDictionary

import httpx

from nightloom.errors import BadInput
from nightloom.providers.apis import DECODERS, ENCODERS
from nightloom.providers.apis.encoding import HttpRequest
from nightloom.providers.connection import Connection
from nightloom.providers.errors import Failure, ProviderError, failure, vendor_failure
from nightloom.providers.messages import AssistantMessage, Completion, Message, Request
from nightloom.providers.model import Model
from nightloom.providers.raw_events import RawEventBuffer
from nightloom.providers.sse import read_events
from nightloom.providers.truncation import check_nothing_was_dropped
from nightloom.stopping import StopSignal

MOST_REPLY_BYTES = 128_000_000
_SECONDS_FOR_TRAILING_USAGE = 5


class ModelClient:
    def __init__(self, stop: StopSignal, raw_events: RawEventBuffer, idle_seconds: float) -> None:
        self._stop = stop
        self._raw_events = raw_events
        self._idle_seconds = idle_seconds
        self._spare: list[Connection] = []
        self._without_reasoning: WeakKeyDictionary[Message, Message] = WeakKeyDictionary()
        self._wants_reasoning_content: set[str] = set()
        self._cannot_think: set[str] = set()

    def complete(self, model: Model, request: Request) -> Completion:
        """Raises `ProviderError`, or the stop signal's reason. Threads may share a client."""
        self._stop.check()
        if stripped := self._without_reasoning:
            request = replace(request, messages=tuple(stripped.get(m, m) for m in request.messages))
        if model.name in self._wants_reasoning_content:
            model = replace(model, quirks=replace(model.quirks, needs_reasoning_content=True))
        if model.name in self._cannot_think:
            model = replace(model, effort=None)
        encoded = ENCODERS[model.api](model, request, model.read_key())
        exchange = _Exchange(model, self._take_connection(), self._raw_events)
        try:
            completion = exchange.run(encoded, self._stop, self._idle_seconds)
            if model.quirks.truncates_silently:
                check_nothing_was_dropped(model, request, completion.usage)
        except ProviderError as error:
            error.usage = exchange.decoder.usage
            if not self._adapt_to(error.kind, model, request):
                raise failure(model, Failure.INVALID, error.vendor_message) from None
            raise
        finally:
            if exchange.release():
                self._spare.append(exchange.connection)
        return completion

    def close(self) -> None:
        while self._spare:
            self._spare.pop().close()

    def _take_connection(self) -> Connection:
        with suppress(IndexError):
            return self._spare.pop()
        try:
            return Connection()
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            raise BadInput(
                f"The proxy or certificate settings cannot be used ({type(error).__name__}): "
                "check HTTPS_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE."
            ) from None

    def _adapt_to(self, kind: Failure, model: Model, request: Request) -> bool:
        """False if the failure asks for a change that this request has had already."""
        if kind is Failure.MISSING_REASONING:
            self._wants_reasoning_content.add(model.name)
            return not model.quirks.needs_reasoning_content
        if kind is Failure.CANNOT_THINK:
            self._cannot_think.add(model.name)
            return model.effort is not None
        return kind is not Failure.STALE_REASONING or self._withhold_reasoning(request)

    def _withhold_reasoning(self, request: Request) -> bool:
        """False if the request held none."""
        stale = {
            message: AssistantMessage(message.parts, model=None)
            for message in request.messages
            if isinstance(message, AssistantMessage)
            and message.model
            and any(part.native for part in message.parts)
        }
        self._without_reasoning.update(stale.items())
        return bool(stale)


class _Exchange:
    """A thread does the blocking work, so that the caller can leave at any moment."""

    def __init__(self, model: Model, connection: Connection, raw_events: RawEventBuffer) -> None:
        self.connection = connection
        self.decoder = DECODERS[model.api](model)
        self._model = model
        self._raw_events = raw_events
        self._progress_at = time.monotonic()
        self._wake: SimpleQueue[None] = SimpleQueue()  # Its put is safe in a signal handler.
        self._error: Exception | None = None
        self._ended = self._abandoned = False

    def run(self, request: HttpRequest, stop: StopSignal, idle_seconds: float) -> Completion:
        with stop.interrupting(lambda: self._wake.put(None)):
            threading.Thread(target=self._work, args=(request,), daemon=True).start()
            while not self._ended and (seconds := self._seconds_left(idle_seconds)) > 0:
                with suppress(Empty):
                    self._wake.get(timeout=min(seconds, _SECONDS_FOR_TRAILING_USAGE))
                stop.check()
        if self._error:
            raise self._error
        if not self._ended and not self.decoder.stop:
            raise self._lost(f"nothing new came for {idle_seconds:g} s")
        return self.decoder.finish()

    def release(self) -> bool:
        """True if the connection can be used again."""
        if not self._ended:
            self._abandoned = True
            self.connection.cut()
        if self._ended and self._abandoned:
            self.connection.close()
        return not self._abandoned

    def _seconds_left(self, idle_seconds: float) -> float:
        if self.decoder.stop:
            idle_seconds = min(idle_seconds, _SECONDS_FOR_TRAILING_USAGE)
        return self._progress_at + idle_seconds - time.monotonic()

    def _work(self, request: HttpRequest) -> None:
        try:
            with self.connection.post(self._model.base_url, request) as response:
                self._receive(response)
            if response.headers.get("server") == "llama.cpp":
                # It promises to keep the connection after a stream, then often drops it.
                self._abandoned = True
        except httpx.HTTPError as error:
            if not self.decoder.stop and not self._abandoned:
                host = httpx.URL(self._model.base_url).netloc.decode()
                self._error = self._lost(f"{host}: {str(error) or type(error).__name__}")
        except Exception as error:
            self._error = error
        self._ended = True
        self._wake.put(None)
        if self._abandoned:
            self.connection.close()

    def _receive(self, response: httpx.Response) -> None:
        self._raw_events.begin_response(self._model, response.status_code, response.headers)
        other_lines: list[str] = []
        is_stream = False
        for event in read_events(self._bounded(response)):
            self._raw_events.record(event.lines)
            if data := event.data:
                is_stream = True
                if response.is_success and self.decoder.feed(data):
                    self._progress_at = time.monotonic()
            if not response.is_success or not is_stream:
                other_lines += [data] if data else event.lines
        text = "\n".join(other_lines).strip()
        if not response.is_success or (not is_stream and text.startswith(("{", "[", "<"))):
            raise _refusal(self._model, response, text)

    def _bounded(self, response: httpx.Response) -> Iterator[bytes]:
        size = 0
        for chunk in response.iter_bytes():
            size += len(chunk)
            if size > MOST_REPLY_BYTES:
                raise self._lost(f"the reply went on past {MOST_REPLY_BYTES:,} bytes")
            yield chunk

    def _lost(self, why: str) -> ProviderError:
        self._raw_events.note_failure(self._model, why)
        return failure(self._model, Failure.TRANSIENT, why)


def _refusal(model: Model, response: httpx.Response, text: str) -> ProviderError:
    """The error for a body that is no stream of events."""
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = None if text.startswith("<") else text
    is_error = isinstance(body, dict) and body.get("error")
    if response.is_redirect or (response.is_success and not is_error):
        why = f"HTTP {response.status_code} without a stream of events; is the base URL right?"
        return failure(model, Failure.INVALID, why)
    return vendor_failure(model, response.status_code, body, response.headers)
