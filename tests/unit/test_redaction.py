"""Secrets are masked however a program has written them out."""

import base64
import html
import json
import shlex
import subprocess
import sys
from unittest.mock import patch
from urllib.parse import quote, quote_plus, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matins import redaction
from matins.redaction import MASK, conceal, redact, redact_data

ESCAPES = [
    str,
    lambda text: quote(text, safe=""),
    lambda text: quote(quote(text)),
    quote_plus,
    html.escape,
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1].replace("/", "\\/"),
    lambda text: json.dumps(json.dumps(text))[3:-3],
    lambda text: repr(text)[1:-1],
    lambda text: ascii(text)[1:-1],
    lambda text: repr(text.encode())[2:-1],
    lambda text: shlex.quote(f" {text} ")[2:-2],
    lambda text: text.encode().hex(),
]
SECRETS = st.text("abXY09 +/=&%\"'\\<>()$.-_é密😀", min_size=8, max_size=40).filter(
    lambda text: len(text.strip()) >= 8
)


def only_secret(secret):
    patch.multiple(redaction, _known=set(), _spellings=()).start()
    conceal(secret)


@pytest.fixture(autouse=True)
def _forget():
    yield
    patch.stopall()


@given(SECRETS, st.sampled_from(["", "\n", "\r\n"]))
def test_nothing_is_left_of_a_secret_in_any_escaping(secret, ending):
    only_secret(secret + ending)

    for escape in ESCAPES:
        assert redact(f"~{escape(secret.strip())}~").replace("\\", "") == f"~{MASK}~"


@given(SECRETS, st.binary(max_size=5), st.binary(max_size=5))
def test_at_most_a_byte_at_each_end_is_left_of_one_in_base64(secret, before, after):
    only_secret(secret := secret.strip())

    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        for escape in (str, quote_plus):
            start, mask, end = redact(
                escape(encode(before + secret.encode() + after).decode())
            ).partition(MASK)
            assert mask
            assert len(unquote(start)) * 6 < (len(before) + 1) * 8
            assert len(unquote(end).rstrip("=")) * 6 < (len(after) + 2) * 8


@given(st.text(st.characters(exclude_characters="@q")))
def test_text_with_no_secret_is_unchanged(text):
    only_secret("q-the/secret+q")

    assert redact(text) == text


def test_keys_and_url_passwords_are_masked_and_short_values_are_not():
    only_secret("sk-a-made-up-key")
    conceal("short")
    honest = (
        "short http://a:80/b@c (http://a:80),me@example.com url=http://a:http,to=me@example.com"
    )

    masked = redact_data({"sk-a-made-up-key": ["redis://:p(w)@db:1/0", honest, 3]})

    assert masked == {MASK: [f"redis://:{MASK}@db:1/0", honest, 3]}


def test_every_process_masks_what_its_environment_holds():
    secrets = {
        "STRIPE_KEY": "live_0123456789",
        "BOT": "xoxb-0123456789-abcdef",
        "A_TOKEN": "token-0123456789\n",
        "ODD": "odd-1234",
    }
    plain = {"PROJECT_KEY": "PLATFORM-TEAM-1", "SSH_KEY": sys.executable, "REGION": "eu-central-1a"}
    plain |= {
        "ROUTING_KEY": "orders.created",
        "S3_KEY": "reports/daily.csv",
        "EPIC_KEY": "PLATFORM-12345",
    }
    program = "import sys; from matins.redaction import redact; print(*map(redact, sys.argv[1:]))"
    values = [value.strip() for value in (secrets | plain).values()]

    printed = subprocess.check_output(
        [sys.executable, "-c", program, *values],
        env=secrets | plain | {"MATINS_SECRETS": "ABSENT, ODD"},
        text=True,
    )

    assert printed == " ".join([MASK] * 4 + values[4:]) + "\n"
