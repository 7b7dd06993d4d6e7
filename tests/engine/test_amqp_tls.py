"""`amqps://`, against a listener that does the handshake and no more."""

import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest
from celery import Celery

import matins.broker  # noqa: F401  (It gives Celery the transport.)
from matins.definitions.triggers import Queue
from matins.settings import Settings
from matins_beat.sources import queue


@pytest.fixture
def listen(tmp_path):
    """Returns a port, the certificate's path, and what clients have said over TLS."""

    def serve(listener, context, heard):
        with suppress(OSError):
            while True:
                plain, _ = listener.accept()
                with suppress(OSError), context.wrap_socket(plain, server_side=True) as secure:
                    heard.append(secure.recv(4))

    def listen(name):
        key, certificate, heard = tmp_path / "key", tmp_path / "certificate", []
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
        files = ["-keyout", key, "-out", certificate]
        subprocess.run([*make.split(), *subject, *files], check=True, capture_output=True)
        (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
        threading.Thread(target=serve, args=(listener, context, heard), daemon=True).start()
        return listener.getsockname()[1], certificate, heard

    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listen
        listener.shutdown(socket.SHUT_RDWR)


def as_broker(url, _):
    return Celery(broker=url, set_as_current=False).connection_for_write()


def as_trigger(url, monkeypatch):
    monkeypatch.setenv("ORDERS", url)
    poll = SimpleNamespace(app=SimpleNamespace(settings=Settings(broker_url=url)))
    return queue._connection(poll, Queue(name="orders", url_env="ORDERS"))


@pytest.mark.parametrize("connection_to", [as_broker, as_trigger])
@pytest.mark.parametrize(
    ("name", "options", "refusal"),
    [
        ("localhost", "ssl_ca_certs={}", None),
        ("another.example", "ssl_ca_certs={}", "Hostname mismatch"),
        ("localhost", "", "self-signed"),
        ("another.example", "ssl_cert_reqs=none", None),
    ],
)
def test_only_a_trusted_certificate_for_the_host_is_accepted(
    listen, monkeypatch, connection_to, name, options, refusal
):
    port, certificate, heard = listen(name)
    url = f"amqps://user:password@localhost:{port}/?{options.format(certificate)}"

    with connection_to(url, monkeypatch) as connection, pytest.raises(OSError, match=refusal):
        connection.transport.establish_connection()

    assert heard == ([] if refusal else [b"AMQP"])
