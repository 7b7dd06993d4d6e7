"""A TCP relay in front of one of the tests' own servers, that can go quiet without hanging up."""

import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Relay)
        target = urlsplit(url)
        self.target = (target.hostname, target.port)
        self.url = url.replace(
            f"{target.hostname}:{target.port}", "{}:{}".format(*self.server_address)
        )
        self.relays_new = True
        self.live = set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def swallow(self, *, new_too=False):
        """Whatever is sent on a connection that is open now goes nowhere."""
        self.relays_new = not new_too
        self.live = set()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        if self.server.relays_new:
            self.server.live.add(self)
        with socket.create_connection(self.server.target) as upstream:
            threading.Thread(target=self._copy, args=(upstream, self.request), daemon=True).start()
            self._copy(self.request, upstream)
            with suppress(OSError):
                upstream.shutdown(socket.SHUT_RDWR)

    def _copy(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if self in self.server.live:
                    sink.sendall(data)
            if self in self.server.live:
                sink.shutdown(socket.SHUT_WR)
