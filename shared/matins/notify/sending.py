"""Gives one message to its channel."""

import hashlib
import re
from dataclasses import replace

from matins.definitions.channels import Channel
from matins.errors import describe
from matins.notify.channels import KINDS
from matins.notify.channels.base import Parcel, SendError
from matins.notify.links import PATH
from matins.notify.messages import Message
from matins.notify.text import split
from matins.redaction import redact


def send_test(channel: Channel, name: str, by: str) -> None:
    """Straight to the channel, with no database. Raises SendError."""
    headline = f"This is a test of the channel {name}, sent by {by}."
    letter = Message(event="message", reason="test", headline=headline).letter()
    send(channel, Parcel(letter.message, letter.body, letter.text))


def parts(channel: Channel, parcel: Parcel) -> list[Parcel]:
    """One for each request that the message takes. They are the same on every try."""
    links = " · ".join(f"[{action.label}]({action.url})" for action in parcel.actions)
    text = "\n\n".join(filter(None, (parcel.text, links)))
    return [replace(parcel, text=part) for part in split(text, KINDS[channel.type].max_bytes)]


def endpoint(channel: Channel) -> str:
    """Two channels that share a bot share its rate."""
    return hashlib.sha256(channel.url.encode()).hexdigest()[:32]


def send(channel: Channel, parcel: Parcel) -> None:
    try:
        KINDS[channel.type].send(channel, parcel)
    except Exception as error:
        failure = error if isinstance(error, SendError) else SendError(describe(error))
        # A receiver's complaint may quote what it was sent.
        why = re.sub(rf"{PATH}/\S+", f"{PATH}/...", str(failure))
        failure.args = (redact(why),)
        raise failure from None
