"""A loopback relay in front of a real server, for faults that the server cannot be made to show."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    is_down = False

    def loses_reply_to(self, request_line):
        return False


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        self.is_losing = False
        with suppress(OSError), socket.create_connection(self.server.target) as upstream:
            threading.Thread(target=self.pass_replies, args=(upstream,), daemon=True).start()
            while (data := self.request.recv(65536)) and not self.server.is_down:
                if data.startswith(b"PUT "):
                    self.is_losing = self.server.loses_reply_to(data.partition(b"\r\n")[0])
                upstream.sendall(data)
            upstream.shutdown(socket.SHUT_RDWR)

    def pass_replies(self, upstream):
        with suppress(OSError):
            while (data := upstream.recv(65536)) and not self.server.is_down:
                if self.is_losing and not data.startswith(b"HTTP/1.1 100"):
                    break
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


@contextmanager
def relay_to(url):
    address = urlsplit(url)
    with Relay(("127.0.0.1", 0), _Connection) as relay:
        relay.target = address.hostname, address.port
        relay.url = address._replace(netloc=f"127.0.0.1:{relay.server_address[1]}").geturl()
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        yield relay
        relay.shutdown()
