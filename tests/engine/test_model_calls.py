"""One call to a model: its bounds, its proxy, and replies that are cut short."""

import gzip
import json
import socket
import socketserver
import subprocess
import sys
import threading

import pytest

from matins.testing import HttpError, finish
from tests.support.providers.base import as_events
from tests.support.room import Room

NOTHING = finish("no-op")
ASK = [{"id": "say", "ask": {"prompt": "Say it."}}]


@pytest.fixture
def server(site):
    """Answers with whatever bytes it is given."""
    with Room() as server:
        model = {"name": "m", "base_url": server.address}
        server.use = lambda **more: site.config(models={"default": model | more})
        server.use()
        site.job(limits={"attempts": 1})
        yield server


@pytest.mark.parametrize("message", [{"message": {"content": "Half of"}}, {}])
def test_a_filtered_reply_is_never_an_answer(site, message):
    site.job(steps=ASK)
    reply = {"choices": [{"finish_reason": "content_filter: RECITATION"} | message]}

    run = site.run(lambda request: reply)

    assert (run.reason, len(site.model.requests)) == ("bad_output", 4)
    assert "content filter" in run.headline


def test_an_error_that_the_output_ran_out_is_a_truncation_and_never_lowers_the_cap(site):
    site.job()
    ran_out = "Could not finish the message because max_tokens or model output limit was reached."

    run = site.run([HttpError(400, ran_out), NOTHING])

    first = site.steps(run)[0]
    assert (run.verdict, first.output_tokens, "truncated" in first.error) == ("no-op", 8192, True)
    assert [request.body["max_tokens"] for request in site.model.requests] == [8192] * 2


@pytest.mark.parametrize("streamed", [False, True])
def test_an_error_inside_a_200_is_an_error(site, server, streamed):
    error = {"error": {"code": 402, "message": "No credit"}}
    server.answers = [as_events([error]) if streamed else (200, error)]

    assert site.run([]).headline == "m answered HTTP 402: No credit"


def test_a_stream_that_stalls_is_cut_off_at_the_timeout(site, server):
    over = threading.Event()

    def stalls():
        # Each wait is shorter than the timeout, and only the second outlasts the deadline.
        for _ in range(2):
            yield b": thinking\n\n"
            over.wait(1.5)
        ended.append(True)

    ended = []
    server.use(stream=True, timeout="2s")
    server.answers = [(200, stalls(), {"Content-Type": "text/event-stream"})]

    assert ("timed out after 2s" in site.run([]).headline, ended) == (True, [])
    over.set()


def test_the_size_cap_is_on_the_reply_as_it_unpacks(site, server):
    packed = gzip.compress(json.dumps({"choices": "x" * 9 * 2**20}).encode())
    server.answers = [(200, iter([packed]), {"Content-Encoding": "gzip"}) for _ in range(3)]

    assert "over the limit of 8 MiB" in site.run([]).headline


class Socks(socketserver.StreamRequestHandler):
    """Connects to the port that it is asked for, on loopback."""

    rbufsize = 0

    def handle(self):
        self.request.recv(257)
        self.request.sendall(b"\5\0")
        port = int.from_bytes(self.request.recv(262)[-2:])
        self.server.ports.append(port)
        with socket.create_connection(("127.0.0.1", port)) as far:
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            threading.Thread(target=self.chained, args=(self.request, far), daemon=True).start()
            self.chained(far, self.request)

    def chained(self, source, sink):
        while data := source.recv(65536):
            sink.sendall(data)


def test_a_socks_proxy_is_used(site, monkeypatch):
    site.job()
    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as proxy:
        proxy.ports = []
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")

        assert site.run([NOTHING]).verdict == "no-op"
    assert site.model.address.endswith(f":{proxy.ports[0]}")


def test_a_proxy_that_cannot_be_used_is_named(site, monkeypatch):
    site.job()
    monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:1")

    run = site.run([NOTHING])

    assert (run.reason, "ALL_PROXY" in run.headline) == ("model_refused", True)


def test_commands_that_call_no_model_do_not_import_its_client():
    modules = "matins.celery, matins_cli.main, matins_worker.check, matins_console.app"
    code = f"import sys, matins_beat.scheduler, {modules}; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert {"openai", "genai_prices"} & {*loaded} == set()
