"""A Hindsight that can be made to misbehave. Tests against the real one keep it honest."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


@dataclass
class Seen:
    method: str
    path: list[str]
    body: dict
    size: int
    authorization: str | None

    @property
    def is_retain(self):
        return self.path[1:] == ["memories"]


class StandIn:
    """`fault` maps a request to None, a status, "hang", "drip", "garbage" or "drop" (the reply)."""

    def __init__(self):
        self.requests = []
        self.documents = {}
        self.facts = []
        self.fault = lambda request: None
        self.released = threading.Event()
        self.statuses = {}
        self.new_status = "completed"
        """What becomes of each retain that is accepted from now on. A retry completes it."""
        self._bodies = {}
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def retains(self):
        return [request for request in self.requests if request.is_retain]

    @property
    def stored(self):
        return "\n".join(document["content"] for document in self.documents.values())

    def answer(self, request, query):
        with self._lock:
            match request.method, request.path:
                case "POST", [bank, "memories"]:
                    self._retain(bank, request.body)
                    return {"success": True}
                case "GET", [_, "operations", operation]:
                    status = self.statuses.get(operation, "not_found")
                    return {"status": status, "error_message": "No key.\n\nTraceback"}
                case "POST", [bank, "operations", operation, "retry"]:
                    self.complete(bank, operation)
                case "POST", [bank, "memories", "recall"]:
                    found = self._tagged(bank, request.body.get("tags"), any)
                    lines = ((line, each) for each in found for line in each["content"].split("\n"))
                    results = [{"text": line, "tags": each["tags"]} for line, each in lines]
                    return {"results": [{"text": fact} for fact in self.facts] + results}
                case "POST", [_, "reflect"]:
                    return {"text": "On reflection, the ledger comes first."}
                case "GET", [bank, "documents"]:
                    wanted = all if query["tags_match"] == ["all_strict"] else any
                    found = self._tagged(bank, query["tags"], wanted)
                    return {"items": found[int(query.get("offset", [0])[0]) :], "total": len(found)}
                case "DELETE", [bank, "documents", document]:
                    del self.documents[bank, document]
        return {"banks": []}

    def _retain(self, bank, body):
        if (operation := body["operation_id"]) not in self.statuses:
            self._bodies[operation], self.statuses[operation] = body, self.new_status
            if self.new_status == "completed":
                self.complete(bank, operation)

    def complete(self, bank, operation):
        self.statuses[operation] = "completed"
        for item in self._bodies[operation]["items"]:
            key, content = (bank, item["document_id"]), item["content"]
            if item.get("update_mode") == "append" and key in self.documents:
                content = f"{self.documents[key]['content']}\n{content}"
            self.documents[key] = {"id": key[1], "content": content, "tags": item["tags"]}

    def _tagged(self, bank, tags, wanted):
        return [
            document
            for (its_bank, _), document in self.documents.items()
            if its_bank == bank and (not tags or wanted(tag in document["tags"] for tag in tags))
        ]


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        stand_in, url = self.server.stand_in, urlsplit(self.path)
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = [unquote(part) for part in url.path.split("/")[4:]]
        body = json.loads(data or "{}")
        request = Seen(self.command, path, body, len(data), self.headers.get("authorization"))
        stand_in.requests.append(request)
        match fault := stand_in.fault(request):
            case "hang":
                stand_in.released.wait()
            case "drip":
                self._drip(stand_in.released)
            case "garbage":
                self._reply(200, b"<html>Sign in</html>")
            case int():
                self._reply(fault, b'{"detail": "A scripted fault."}')
            case _:
                answer = stand_in.answer(request, parse_qs(url.query))
                if fault != "drop":
                    self._reply(200, json.dumps(answer).encode())

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def _reply(self, status, data):
        self.send_response(status)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _drip(self, released):
        self.send_response(200)
        self.end_headers()
        with suppress(OSError):
            while not released.wait(0.05):
                self.wfile.write(b" ")

    def log_message(self, *_):
        pass
