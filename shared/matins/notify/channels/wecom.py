"""A WeCom group's robot. The key in its URL is its only credential."""

from matins.definitions.channels import Channel
from matins.notify.channels.base import MINUTE, Kind, Parcel, post, require_code_zero
from matins.payloads import encode_json

_TOO_FAST_OR_BUSY = (45009, -1)


def _send(channel: Channel, parcel: Parcel) -> None:
    payload = {"msgtype": "markdown", "markdown": {"content": parcel.text}}
    require_code_zero(post(channel, encode_json(payload)), ("errcode", "errmsg"), _TOO_FAST_OR_BUSY)


KIND = Kind(_send, max_bytes=4096, rates=((20, MINUTE),))
