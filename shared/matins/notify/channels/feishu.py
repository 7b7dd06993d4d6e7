"""A Feishu or Lark group's custom bot."""

import time
from contextlib import suppress

import httpx2

from matins.definitions.channels import Channel
from matins.notify.channels.base import (
    MINUTE,
    SECOND,
    Kind,
    has_final_status,
    post,
    require_code_zero,
    sign,
    texts,
)
from matins.notify.formats.styles import FencedMarkdown
from matins.notify.parcel import Parcel, Payload
from matins.payloads import encode_json

_MOST_BYTES = 19_000  # 20 KB in all, less the envelope.
_TOO_FAST = (11232, 9499)


def _prepare(channel: Channel, parcel: Parcel) -> list[Payload]:
    # Only a card renders Markdown.
    return [
        {"msg_type": "interactive", "card": {"elements": [{"tag": "markdown", "content": text}]}}
        for text in texts(parcel, FencedMarkdown(), _MOST_BYTES)
    ]


def _send(channel: Channel, parcel: Parcel, payload: Payload) -> None:
    if channel.secret:
        now = str(int(time.time()))
        payload = {**payload, "timestamp": now, "sign": sign(f"{now}\n{channel.secret}", "")}
    response = post(channel, encode_json(payload), is_final=_is_final)
    require_code_zero(response, ("code", "msg"), _TOO_FAST)


def _is_final(response: httpx2.Response) -> bool:
    """A rate limit can come as an HTTP 400."""
    with suppress(ValueError, LookupError, TypeError):
        if response.json()["code"] in _TOO_FAST:
            return False
    return has_final_status(response)


KIND = Kind(_prepare, _send, rates=((100, MINUTE), (5, SECOND)))
