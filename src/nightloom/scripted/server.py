"""The provider, and the HTTP around it."""

import contextlib
import json
import select
import socket
import threading
import time
from collections.abc import Mapping
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from nightloom.scripted.apis import APIS
from nightloom.scripted.apis.base import Api, Event, Fragment, Reply
from nightloom.scripted.billing import Bill, Usage
from nightloom.scripted.player import Player, Script
from nightloom.scripted.script import Cut, Fault, ScriptedModel, Stall, Status, Step, StreamError
from nightloom.scripted.seen import Rejected, SeenRequest, count_tokens

DEFAULT_ASIDE = "A scripted summary: the work follows the task, and some of it remains."


class ScriptedProvider:
    """Plays `script` to the agent's turns, and `aside` to requests for summaries and memories.

    Without `models`, any model name is accepted. With `figures_only`, `requests` keeps no
    bodies or blocks. `requests` holds those that a fault answered, but none that was rejected.
    """

    def __init__(
        self,
        script: Script,
        models: Mapping[str, ScriptedModel] | None = None,
        aside: Script | str = DEFAULT_ASIDE,
        figures_only: bool = False,
        key: str = "scripted-provider-key",
    ) -> None:
        self.requests: list[SeenRequest] = []
        self.rejections: list[str] = []
        self.key = key
        self._models = models
        self._figures_only = figures_only
        self._player = Player(script, [Step(aside)] if isinstance(aside, str) else aside)
        self._bill = Bill()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def environment(self) -> dict[str, str]:
        urls = {"ANTHROPIC": self.url, "OPENAI": f"{self.url}/v1", "GEMINI": self.url}
        keys = {f"{vendor}_API_KEY": self.key for vendor in urls}
        return keys | {f"{vendor}_BASE_URL": url for vendor, url in urls.items()}

    @property
    def charges(self) -> list[Usage]:
        """What each request was billed. One answered with an HTTP error costs nothing."""
        return self._bill.charges

    @property
    def cost_units(self) -> int:
        return round(sum(usage.cost_units for usage in self.charges))

    def answer(self, api: Api, request: SeenRequest) -> tuple[Reply, Fault | None]:
        model = ScriptedModel() if self._models is None else self._models.get(request.model)
        if model is None:
            raise Rejected(f"The model {request.model} does not exist.", 404)
        api.check(request, model)
        self._player.locate(request)
        self.requests.append(request)
        step = self._player.step_for(request)  # Unlocked: a script may wait for another session.
        with self._lock:
            step, fault = self._player.play(request, step)
            usage = None if isinstance(fault, Status) else self._bill.charge(request, _output(step))
        if isinstance(step.usage, Usage):
            usage = step.usage
        return Reply(request, step, usage if step.usage and model.reports_usage else None), fault

    def forget_content(self, request: SeenRequest) -> None:
        if self._figures_only:
            request.body, request.blocks = {}, []


def _output(step: Step) -> int:
    written = step.reasoning + step.text + "".join(str(call.arguments) for call in step.calls)
    return count_tokens(written.encode(errors="replace"))


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, provider: ScriptedProvider) -> None:
        self.provider = provider
        self.closed = threading.Event()
        super().__init__(("127.0.0.1", 0), _Handler)

    def server_bind(self) -> None:
        # The inherited method looks up the host's name, which can take seconds.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def server_close(self) -> None:
        self.closed.set()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server
    connection: socket.socket

    def log_message(self, *_: Any) -> None:
        pass

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        arrived, provider = time.time(), self.server.provider
        payload = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.partition("?")[0]
        api = next((api for api in APIS if path.endswith(api.path_ending)), None)
        if api is None:
            provider.rejections.append(f"No API is served at {path}.")
            return self.send_error(404)
        try:
            _check_key(api, self.headers, provider.key)
            request = _read(api, path, payload)
            request.arrived = arrived
            reply, fault = provider.answer(api, request)
        except Rejected as error:
            provider.rejections.append(str(error))
            return self._refuse(api, Status(error.status, str(error), code=error.code))
        events = list(api.events(reply))
        provider.forget_content(request)
        self.server.closed.wait(reply.step.seconds)
        if isinstance(fault, Status):
            return self._refuse(api, fault)
        if fault is None:
            request.replied = time.time()
        return self._stream(api, events, fault, reply.step.seconds_between_events)

    def _start(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _refuse(self, api: Api, fault: Status) -> None:
        body = json.dumps(api.error(fault.status, fault.message, fault.code)).encode()
        content = {"content-type": "application/json", "content-length": str(len(body))}
        self._start(fault.status, {**content, **fault.headers})
        self.wfile.write(body)

    def _stream(self, api: Api, events: list[Event], fault: Fault | None, pause: float) -> None:
        if isinstance(fault, Cut | Stall | StreamError):
            fragments = [at for at, event in enumerate(events) if isinstance(event, Fragment)]
            events = events[: max(fragments, default=0)]
        if isinstance(fault, StreamError):
            events.append(api.stream_error(fault.status, fault.message, fault.code))
        chunks = [_chunk(api.encode(event)) for event in events]
        self._start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for chunk in chunks if pause else [b"".join(chunks)]:
            self.wfile.write(chunk)
            self.server.closed.wait(pause)
        if isinstance(fault, Stall):
            self._stall(api, fault.keep_alive_seconds)
        self.wfile.write(_chunk(b""))

    def _stall(self, api: Api, keep_alive_seconds: float | None) -> None:
        while not self.server.closed.is_set():
            client_left, _, _ = select.select([self.connection], [], [], keep_alive_seconds or 0.2)
            if client_left:
                return
            if keep_alive_seconds:
                self.wfile.write(_chunk(api.keep_alive))


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def _check_key(api: Api, headers: Message, key: str) -> None:
    if headers.get(api.key_header, "").removeprefix("Bearer ") != key:
        raise Rejected(f"The API key in {api.key_header} is missing or invalid.", 401)


def _read(api: Api, path: str, payload: bytes) -> SeenRequest:
    try:
        return api.read(path, json.loads(payload))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Rejected(f"The request body is not valid: {error!r:.200}") from error
