import threading
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nightloom.config.job import Job
from nightloom.providers.catalogue import Catalogue
from nightloom.providers.client import ModelClient
from nightloom.providers.raw_events import RawEventBuffer
from nightloom.scripted import ScriptedProvider
from nightloom.stopping import StopSignal
from tests.providers.helpers import APIS


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def stop():
    return StopSignal()


@pytest.fixture
def raw_events():
    return RawEventBuffer()


@pytest.fixture
def client(stop, raw_events):
    with closing(ModelClient(stop, raw_events, idle_seconds=60)) as client:
        yield client


@pytest.fixture
def play(monkeypatch):
    """Start a scripted provider, and return it with a model that it serves."""

    def start(api, script, **options):
        provider = stack.enter_context(ScriptedProvider(script, **options))
        for name, value in provider.environment.items():
            monkeypatch.setenv(name, value)
        job = Job(models={"small": {"contextWindow": 200_000, "vision": True}})
        return provider, Catalogue(job).resolve(f"{api}/small")

    with ExitStack() as stack:
        yield start


@pytest.fixture
def serve():
    """Start a server that answers every request with the same bytes."""

    def start(body, status=200, ends=True):
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                self.rfile.read(int(self.headers["content-length"]))
                seen.append(self)
                self.send_response(status)
                self.send_header("content-length", str(len(body) + (not ends)))
                self.end_headers()
                self.wfile.write(body)

        seen = []
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}", seen

    with ExitStack() as stack:
        yield start
