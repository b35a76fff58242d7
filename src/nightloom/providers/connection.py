"""A kept-alive HTTP connection that another thread can cut."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache
from itertools import accumulate
from typing import Any

import httpx

from nightloom.providers.apis.encoding import HttpRequest

_SEND_BYTES = 256 * 1024
_TIMEOUT = httpx.Timeout(None, connect=30)
_LIMITS = httpx.Limits(keepalive_expiry=60)


@cache
def ssl_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Connection:
    def __init__(self) -> None:
        self._http = httpx.Client(verify=ssl_context(), timeout=_TIMEOUT, limits=_LIMITS)
        self._socket: socket.socket | None = None
        self._is_cut = False

    def post(self, base_url: str, request: HttpRequest) -> AbstractContextManager[httpx.Response]:
        base, _, query = base_url.partition("?")
        url = httpx.URL(base.rstrip("/") + request.path).copy_merge_params(query)
        headers = request.headers | {
            "content-type": "application/json",
            "content-length": str(sum(map(len, request.body))),
            "user-agent": "nightloom",
        }
        return self._http.stream(
            "POST",
            url,
            headers=headers,
            content=_in_batches(request.body),
            extensions={"trace": self._notice_socket},
        )

    def cut(self) -> None:
        """Wake the thread that is blocked on this connection, which closing would not do."""
        self._is_cut = True
        if self._socket:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self._http.close()

    def _notice_socket(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
            if self._is_cut:
                self.cut()


def _in_batches(parts: list[bytes]) -> Iterator[bytes]:
    """Neither a system call for each small part, nor one buffer that is copied as it drains."""
    first = sent = 0
    for index, size in enumerate(accumulate(map(len, parts)), 1):
        if size - sent >= _SEND_BYTES or index == len(parts):
            batch = b"".join(parts[first:index])
            yield from (batch[i : i + _SEND_BYTES] for i in range(0, len(batch), _SEND_BYTES))
            first, sent = index, size
