"""For tests of the everyday skills: a web site on loopback, and calls through a real run."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from matins.testing import finish


def results(site, *calls, **job):
    """What each call gave, in a run of a job that is granted just those skills."""
    names = sorted({each.name for each in calls})
    site.job(agent={"skills": names}, **{"limits": {"turns": 50}} | job)
    run = site.run([*calls, finish("no-op"), finish("no-op")])
    made = [step for step in site.steps(run) if step.kind != "model" and step.name in names]
    return [step.error or step.result for step in made]


class Pages(ThreadingHTTPServer):
    """A page is (status, headers, body), where the body may be an iterator of pieces."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pages, self.requests, self.closing = {}, [], threading.Event()
        self.place = f"127.0.0.1:{self.server_port}"
        self.address = f"{'https' if tls else 'http'}://{self.place}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, path, body=b"", kind="text/plain", status=200, **headers):
        self.pages[path] = (status, {"Content-Type": kind} | headers, body)
        return self.address + path

    def drip(self):
        while not self.closing.wait(0.05):
            yield b"."

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        body = body.encode() if isinstance(body, str) else body
        with suppress(OSError):
            for piece in [body] if isinstance(body, bytes) else body:
                self.wfile.write(piece)

    def log_message(self, *_):
        pass
