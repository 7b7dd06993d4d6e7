"""Gives one message to its channel."""

import hashlib
import re
from contextlib import suppress
from dataclasses import replace

from matins.definitions.channels import Channel
from matins.errors import describe
from matins.notify.channels import KINDS
from matins.notify.channels.base import SendError
from matins.notify.messages import Message
from matins.notify.parcel import Parcel
from matins.redaction import redact

# A slash may come back escaped for JSON, a URL or HTML.
_SLASH = r"(?:\\*/|%2F|&#x2F;|&#47;)"
_SIGNED_LINK = re.compile(rf"{_SLASH}answers{_SLASH}\S+", re.IGNORECASE)
_TOKEN = re.compile(r"[\w.-]{16,}")
_ERROR_CHARS = 500


def send_test(channel: Channel, name: str, by: str) -> None:
    """Straight to the channel, with no database. Raises SendError."""
    headline = f"This is a test of the channel {name}, sent by {by}."
    letter = Message(event="message", reason="test", headline=headline).letter()
    send(channel, Parcel(letter.message, letter.body, letter.text))


def parts(channel: Channel, parcel: Parcel) -> list[Parcel]:
    """One for each request that the message takes. They are the same on every try."""
    with suppress(Exception):  # `send` meets the same fault, and reports it.
        if payloads := KINDS[channel.type].prepare(channel, parcel):
            return [replace(parcel, payload=payload) for payload in payloads]
    return [parcel]


def endpoint(channel: Channel) -> str:
    """Two channels that share a bot share its rate. PagerDuty's is for each key."""
    key = channel.secret if channel.type == "pagerduty" else ""
    return hashlib.sha256((channel.url + key).encode()).hexdigest()[:32]


def send(channel: Channel, parcel: Parcel) -> None:
    """One part, or all of a parcel that has not been through `parts`. Raises SendError."""
    kind = KINDS[channel.type]
    try:
        whole = parcel.payload is None
        for payload in kind.prepare(channel, parcel) if whole else [parcel.payload or {}]:
            kind.send(channel, parcel, payload)
    except Exception as error:
        failure = error if isinstance(error, SendError) else SendError(describe(error))
        failure.args = (_without_links(redact(str(failure)), parcel)[:_ERROR_CHARS],)
        raise failure from None


def _without_links(why: str, parcel: Parcel) -> str:
    """A receiver's complaint may quote what it was sent, or only a link's token."""
    urls = [action.url for action in parcel.actions] + [file.url or "" for file in parcel.files]
    paths = " ".join(found[0] for url in urls if (found := _SIGNED_LINK.search(url)))
    why = _SIGNED_LINK.sub("/answers/...", why)
    return _TOKEN.sub(lambda found: "..." if found[0].strip(".") in paths else found[0], why)
