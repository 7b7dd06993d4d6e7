"""Traces, to the OpenTelemetry Collector's own OTLP receiver, which otel-tui has built in."""

import fcntl
import os
import pty
import re
import select
import socket
import struct
import subprocess
import termios
from contextlib import suppress

import pytest

from matins.embedded.install import fetch
from matins.embedded.servers import free_port
from matins.testing import call, finish
from tests.support.waiting import wait_for


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def viewer():
    """Its ports by protocol, and a function that gives all that it has drawn."""
    ports = {"http/protobuf": free_port(), "grpc": free_port()}
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 250, 0, 0))
    program = [fetch("otel-tui", ["otel-tui"]) / "bin/otel-tui", "--disable-internal-metrics"]
    arguments = [*program, "--host=127.0.0.1"]
    arguments += [f"--http={ports['http/protobuf']}", f"--grpc={ports['grpc']}"]
    env, drawn = {"TERM": "xterm", "AUTH_TOKEN": "the-collectors-token"}, bytearray()

    def screen():
        with suppress(OSError):
            while select.select([ours], [], [], 0)[0]:
                drawn.extend(os.read(ours, 65536))
        return re.sub(r"\x1b(\[[\d;?]*\w|\(B)", "", drawn.decode(errors="replace"))

    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(["setsid", "--ctty", *arguments], env=env, **terminal) as process:
        try:
            wait_for(lambda: screen() and all(map(listens, ports.values())), screen)
            yield ports, screen
        finally:
            process.kill()
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_the_collectors_receiver_takes_a_runs_trace(site, viewer, monkeypatch, protocol):
    ports, screen = viewer
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{ports[protocol]}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20the-collectors-token")
    site.job()

    run = site.run([call("look"), finish("no-op")])

    site.app.tracer.close()
    wait_for(lambda: run.trace_id in screen() and "invoke_agent" in screen(), screen)
