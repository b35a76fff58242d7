"""Messages between harness and keeper: a length, any open files, then JSON."""

import json
import os
import socket
from collections.abc import Sequence
from typing import Any

LENGTH_BYTES = 4


def send(channel: socket.socket, message: dict[str, Any], files: Sequence[int] = ()) -> None:
    body = json.dumps(message).encode()
    socket.send_fds(channel, [len(body).to_bytes(LENGTH_BYTES)], files)
    channel.sendall(body)


def receive(channel: socket.socket) -> tuple[dict[str, Any], list[int]]:
    length, files, _, _ = socket.recv_fds(channel, LENGTH_BYTES, 1)
    for file in files:
        os.set_inheritable(file, False)
    body = bytearray()
    while not body or len(body) < int.from_bytes(length):
        chunk = length and channel.recv(int.from_bytes(length) - len(body))
        if not chunk:
            raise ConnectionResetError("the other end has gone")
        body += chunk
    return json.loads(body), files
