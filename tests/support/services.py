"""Slack, PagerDuty and an SMTP server on loopback. Each refuses what the real one refuses."""

import email
import email.policy
import ssl
import subprocess
from contextlib import contextmanager

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from matins.definitions.channels import Channel
from matins.embedded.servers import free_port
from matins.notify import sending
from matins.notify.messages import Message
from matins.notify.parcel import Action, Attachment, Parcel
from matins.tls import tls_context
from tests.support.room import Room

RUN = "9f8e7d6c-0000-4000-8000-000000000000"
ROUTING_KEY = "0123456789abcdef0123456789abcde0"
PASSWORD = "a-made-up/password"
APPROVE = Action("Approve", "https://matins.example/answers/WyJxdWVzdGlvbiJd.c2lnbmF0dXJlX2hlcmU")


def parcel(headline="Disk full.", details=None, *, template=None, actions=(), files=(), **body):
    """As the dispatcher would build it."""
    fields = {name: body.pop(name) for name in ("verdict", "reason", "recovered") if name in body}
    message = Message(
        event="verdict", headline=headline, details=details, job="nightly", run=RUN, **fields
    )
    letter = message.letter(template=template)
    return Parcel(letter.message, letter.body | body, letter.text, tuple(actions), tuple(files))


def attachment(name="orders.csv", content=b"id\n1\n", url=None, content_type="text/csv"):
    return Attachment(name, content_type, len(content), url, lambda: content)


def deliver(settings, parcel):
    channel = Channel.model_validate(settings)
    for part in sending.parts(channel, parcel):
        sending.send(channel, part)


def plain(status, text):
    return status, iter([text.encode()])


class Slack(Room):
    def answer(self, request):
        if self.answers:
            return super().answer(request)
        blocks = request.json().get("blocks", [])
        texts = [item["text"] for b in blocks for item in b.get("elements") or [b["text"]]]
        if len(blocks) > 50 or not all(0 < len(text) <= 3000 for text in texts):
            return plain(400, "invalid_blocks")
        if sum(map(len, texts)) > 13_000:
            return plain(400, "msg_blocks_too_long")
        self.requests.append(request)
        return plain(200, "ok")

    @property
    def shown(self):
        blocks = [block for message in self.messages for block in message["blocks"]]
        return "\n\n".join(i["text"] for b in blocks for i in b.get("elements") or [b["text"]])


class PagerDuty(Room):
    def __init__(self):
        super().__init__()
        self.incidents = {}

    def channel(self, **settings):
        return super().channel("pagerduty", "/v2/enqueue", **{"secret": ROUTING_KEY, **settings})

    def answer(self, request):
        if self.answers:
            return super().answer(request)
        event = request.json()
        action, key, payload = event["event_action"], event["dedup_key"], event.get("payload", {})
        valid = len(event["routing_key"]) == 32 and len(key) <= 255 and len(request.body) < 512_000
        if action == "trigger":
            valid &= 0 < len(payload["summary"]) <= 1024 and bool(payload["source"])
            valid &= payload["severity"] in ("critical", "error", "warning", "info")
        if not valid:
            return 400, {"status": "invalid event", "message": "Event object is invalid"}
        self.requests.append(request)
        if action == "trigger":
            self.incidents.setdefault(key, "triggered")
        elif action == "resolve":
            self.incidents.pop(key, None)
        elif key in self.incidents:
            self.incidents[key] = "acknowledged"
        return 202, {"status": "success", "message": "Event processed", "dedup_key": key}


class Mailbox:
    def __init__(self):
        self.mail = []
        self.logins = []  # Whether each came over TLS.
        self.refusals = {}  # By recipient, or for "DATA".

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        if "DATA" not in self.refusals:
            mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
            self.mail.append((envelope.rcpt_tos, mail))
        return self.refusals.get("DATA", "250 OK")

    def log_in(self, server, session, envelope, mechanism, login):
        self.logins.append(server.transport.get_extra_info("ssl_object") is not None)
        return AuthResult(success=login.password.decode() == PASSWORD, handled=False)

    @contextmanager
    def serving(self, port=None, **options):
        self.port = port or free_port()
        options = {"authenticator": self.log_in, "auth_require_tls": False, **options}
        server = Controller(self, hostname="127.0.0.1", port=self.port, **options)
        server.start()
        try:
            yield self
        finally:
            server.stop()


def certificate_for_loopback(folder):
    """A server's TLS context, and the file that a client must trust."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    subject = ["-subj", "/CN=loopback", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *subject, *files], check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    return context, certificate


@contextmanager
def trusting(certificate, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(certificate))
        patch.delenv("REQUESTS_CA_BUNDLE", raising=False)
        tls_context.cache_clear()
        try:
            yield
        finally:
            tls_context.cache_clear()
