"""A WeCom group's robot. The key in its URL is its only credential."""

from matins.definitions.channels import Channel
from matins.notify.channels.base import MINUTE, Kind, post, require_code_zero, texts
from matins.notify.formats.styles import Markdown
from matins.notify.parcel import Parcel, Payload
from matins.payloads import encode_json

_MOST_BYTES = 4096
_TOO_FAST_OR_BUSY = (45009, -1)


def _prepare(channel: Channel, parcel: Parcel) -> list[Payload]:
    return [
        {"msgtype": "markdown", "markdown": {"content": text}}
        for text in texts(parcel, Markdown(), _MOST_BYTES)
    ]


def _send(channel: Channel, parcel: Parcel, payload: Payload) -> None:
    require_code_zero(post(channel, encode_json(payload)), ("errcode", "errmsg"), _TOO_FAST_OR_BUSY)


KIND = Kind(_prepare, _send, rates=((20, MINUTE),))
