"""Gives one message to its channel."""

import re

from matins.definitions.config import Channel
from matins.errors import describe
from matins.notify.channels import KINDS
from matins.notify.channels.base import Parcel, SendError
from matins.notify.links import PATH
from matins.notify.messages import Message
from matins.redaction import redact


def send_test(channel: Channel, name: str, by: str) -> None:
    """Straight to the channel, with no database. Raises SendError."""
    headline = f"This is a test of the channel {name}, sent by {by}."
    letter = Message(event="message", reason="test", headline=headline).letter()
    send(channel, Parcel(letter.message, letter.body, letter.text), {})


def send(channel: Channel, parcel: Parcel, links: dict[str, str]) -> None:
    try:
        KINDS[channel.type].send(channel, parcel)
    except Exception as error:
        failure = error if isinstance(error, SendError) else SendError(describe(error))
        # A receiver's complaint may quote what it was sent.
        why = re.sub(rf"{PATH}/\S+", f"{PATH}/...", str(failure)) if links else str(failure)
        failure.args = (redact(why),)
        raise failure from None
