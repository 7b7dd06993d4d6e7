"""A DingTalk group's custom robot."""

import time

from matins.definitions.channels import Channel
from matins.notify.channels.base import MINUTE, Kind, post, require_code_zero, sign, texts
from matins.notify.formats.styles import Markdown
from matins.notify.parcel import Parcel, Payload
from matins.payloads import encode_json

_MOST_BYTES = 19_000  # 20,000 in all, less the title and the envelope.
_TOO_FAST_OR_BUSY = (410100, 130101, 660026, -1)


def _prepare(channel: Channel, parcel: Parcel) -> list[Payload]:
    return [
        {"msgtype": "markdown", "markdown": {"title": parcel.title, "text": text}}
        for text in texts(parcel, Markdown(), _MOST_BYTES)
    ]


def _send(channel: Channel, parcel: Parcel, payload: Payload) -> None:
    query = {}
    if channel.secret:
        now = str(round(time.time() * 1000))
        query = {"timestamp": now, "sign": sign(channel.secret, f"{now}\n{channel.secret}")}
    response = post(channel, encode_json(payload), query=query)
    require_code_zero(response, ("errcode", "errmsg"), _TOO_FAST_OR_BUSY)


# Going over the rate costs a 10-minute block.
KIND = Kind(_prepare, _send, rates=((20, MINUTE),))
