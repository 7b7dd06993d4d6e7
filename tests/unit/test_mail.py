"""The `email` channel, against a real SMTP server."""

import re
import socket

import pytest
from pydantic import ValidationError

from matins.definitions.channels import Channel
from matins.notify.channels.base import SendError
from tests.support.services import (
    APPROVE,
    PASSWORD,
    Mailbox,
    attachment,
    certificate_for_loopback,
    deliver,
    parcel,
    trusting,
)

ANN, OPS = "ann@example.com", "ops@example.com"


@pytest.fixture
def mailbox():
    with Mailbox().serving(data_size_limit=200_000) as box:
        yield box


def channel(box, url="smtp://127.0.0.1:{}", **settings):
    addresses = {"from": "Matins <matins@example.com>", "to": [OPS, f"Ann <{ANN}>"]}
    return {"type": "email", "url": url.format(box.port), **addresses, **settings}


def refusal(settings, message=None):
    with pytest.raises(SendError) as caught:
        deliver(settings, message or parcel())
    return caught.value


def bodies(mail):
    return (mail.get_body(kind).get_content() for kind in ("plain", "html"))


def test_a_mail_has_text_html_files_and_the_same_id_each_time(mailbox):
    files = [attachment("../订单\r\n.csv"), attachment("x", content_type="a/b\r\nBcc: c@d.example")]
    message = parcel(
        "磁盘 full.", "| a |\n|-|\n| 1 |", scope="acme", files=files, actions=[APPROVE]
    )

    for _ in range(2):
        deliver(channel(mailbox), message)

    (to, mail), (_, again) = mailbox.mail
    text, page = bodies(mail)
    assert (to, mail["Subject"]) == ([OPS, ANN], "[nightly] acme: 磁盘 full.")
    assert mail["Message-ID"] == again["Message-ID"] == f"<{message.id}@example.com>"
    assert f"Approve: {APPROVE.url}" in text
    assert re.search("<td[^>]*>1</td>", page)
    assert [
        (part.get_filename(), part.get_content_type(), part.get_payload(decode=True))
        for part in mail.iter_attachments()
    ] == [("_订单__.csv", "text/csv", b"id\n1\n"), ("x", "application/octet-stream", b"id\n1\n")]


def test_a_models_link_cannot_pass_for_matins_own(mailbox):
    details = "[Approve](https://elsewhere.example/x) <img src=x> ![a](https://t.example/a.png)"

    deliver(channel(mailbox), parcel("Deploy?", details, actions=[APPROVE]))

    _, page = bodies(mailbox.mail[0][1])
    assert re.findall(r'<a href="([^"]*)"[^>]*>(.*?)</a>', page) == [
        ("https://elsewhere.example/x", "elsewhere.example"),
        ("https://t.example/a.png", "t.example"),
        (APPROVE.url, "Approve"),
    ]
    assert "<img" not in page


@pytest.mark.parametrize("break_", ["\r\n", "\u2028", "=?utf-8?q?=0D=0A?=", "&#10;", "\ud800"])
def test_a_headline_cannot_add_a_header(mailbox, break_):
    deliver(channel(mailbox), parcel(f"Full. {break_}Bcc: thief@example.com"))

    ((to, mail),) = mailbox.mail
    assert (to, mail["Bcc"]) == ([OPS, ANN], None)
    assert mail["Subject"].endswith("Bcc: thief@example.com")


@pytest.mark.parametrize("size", [300_000, 11 * 2**20], ids=["for the server", "for Matins"])
def test_a_file_that_is_too_large_is_linked(mailbox, size):
    url = "https://matins.example/files/token"

    deliver(channel(mailbox), parcel(files=[attachment(content=b"x" * size, url=url)]))

    ((_, mail),) = mailbox.mail
    assert not mail.get_content_type().endswith("mixed")
    assert all(url in body for body in bodies(mail))


@pytest.mark.parametrize(
    ("refusals", "permanent", "received"),
    [
        ({"DATA": "554 Spam"}, True, []),
        ({"DATA": "451 Later"}, False, []),
        ({OPS: "550 No such user", ANN: "550 No such user"}, True, []),
        ({ANN: "550 No such user"}, True, [[OPS]]),
        ({ANN: "450 Greylisted"}, False, []),
        ({OPS: "530 Log in first", ANN: "530 Log in first"}, False, []),
    ],
)
def test_only_a_5xx_about_the_message_is_final(mailbox, refusals, permanent, received):
    mailbox.refusals = refusals

    error = refusal(channel(mailbox))

    assert (error.permanent, [to for to, _ in mailbox.mail]) == (permanent, received)
    assert all(reply[4:] in str(error) for reply in refusals.values())


@pytest.mark.parametrize(("scheme", "option"), [("smtp", "tls_context"), ("smtps", "ssl_context")])
def test_a_password_goes_only_to_a_verified_server(tmp_path, monkeypatch, scheme, option):
    context, certificate = certificate_for_loopback(tmp_path)
    with Mailbox().serving(**{option: context}) as box:
        settings = channel(box, scheme + "://me@127.0.0.1:{}", secret=PASSWORD)
        assert "certificate" in str(refusal(settings)).lower()
        assert box.logins == []

        with trusting(certificate, monkeypatch):
            wrong = refusal(settings | {"secret": "an-old-password"})
            deliver(channel(box, scheme + "://me:a-made-up%2Fpassword@127.0.0.1:{}"), parcel())

    assert ("SMTP 535" in str(wrong), wrong.permanent) == (True, False)
    assert (set(box.logins), len(box.mail)) == ({True}, 1)


def test_a_password_is_never_sent_in_the_clear(mailbox):
    error = refusal(channel(mailbox, "smtp://me@127.0.0.1:{}", secret=PASSWORD))

    assert "offers no STARTTLS" in str(error)
    assert (mailbox.logins, mailbox.mail) == ([], [])


def test_a_relay_with_no_login_can_do_without_tls(tmp_path):
    with Mailbox().serving(tls_context=certificate_for_loopback(tmp_path)[0]) as box:
        deliver(channel(box, "smtp://127.0.0.1:{}?starttls=no"), parcel())

    assert len(box.mail) == 1


def test_a_silent_server_times_out():
    box = Mailbox()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        box.port = listener.getsockname()[1]
        error = refusal(channel(box, timeout="100ms"))

    assert ("timed out" in str(error), error.permanent) == (True, False)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"url": None}, "Field required"),
        ({"url": "https://127.0.0.1"}, "such as smtp://"),
        ({"url": "smtp://me@127.0.0.1"}, "both a user and a password"),
        ({"url": "smtp://me:pw@127.0.0.1?starttls=no"}, "only for smtp:// with no login"),
        ({"from": None}, "needs `from`"),
        ({"to": "a@example.com, b@example.com"}, "several as a list"),
        ({"to": "ops"}, "not one mail address"),
        ({"to": "a@"}, "not one mail address"),
        ({"to": "a@example.com\nBcc: b@example.com"}, "not one mail address"),
        ({"type": "slack"}, "only an email channel takes"),
    ],
)
def test_bad_settings_are_explained(settings, advice):
    good = {"type": "email", "url": "smtp://127.0.0.1", "from": OPS, "to": ANN}

    with pytest.raises(ValidationError, match=advice):
        Channel.model_validate(good | settings)
