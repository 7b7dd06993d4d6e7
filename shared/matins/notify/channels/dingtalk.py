"""A DingTalk group's custom robot."""

import time

from matins.definitions.channels import Channel
from matins.notify.channels.base import MINUTE, Kind, Parcel, post, require_code_zero, sign
from matins.payloads import encode_json

_TOO_FAST_OR_BUSY = (410100, 130101, -1)


def _send(channel: Channel, parcel: Parcel) -> None:
    query = {}
    if channel.secret:
        now = str(round(time.time() * 1000))
        query = {"timestamp": now, "sign": sign(channel.secret, f"{now}\n{channel.secret}")}
    payload = {"msgtype": "markdown", "markdown": {"title": parcel.title, "text": parcel.text}}
    response = post(channel, encode_json(payload), query=query)
    require_code_zero(response, ("errcode", "errmsg"), _TOO_FAST_OR_BUSY)


# 20,000 bytes in all, less the title and the envelope. Going over the rate costs a 10-minute block.
KIND = Kind(_send, max_bytes=19_000, rates=((20, MINUTE),))
