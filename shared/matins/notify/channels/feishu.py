"""A Feishu or Lark group's custom bot."""

import time
from typing import Any

from matins.definitions.channels import Channel
from matins.notify.channels.base import (
    MINUTE,
    SECOND,
    Kind,
    Parcel,
    post,
    require_code_zero,
    sign,
)
from matins.payloads import encode_json

_TOO_FAST = (11232,)


def _send(channel: Channel, parcel: Parcel) -> None:
    # Only a card renders Markdown.
    card = {"elements": [{"tag": "markdown", "content": parcel.text}]}
    payload: dict[str, Any] = {"msg_type": "interactive", "card": card}
    if channel.secret:
        now = str(int(time.time()))
        payload |= {"timestamp": now, "sign": sign(f"{now}\n{channel.secret}", "")}
    require_code_zero(post(channel, encode_json(payload)), ("code", "msg"), _TOO_FAST)


# 20 KB in all, less the envelope.
KIND = Kind(_send, max_bytes=19_000, rates=((100, MINUTE), (5, SECOND)))
