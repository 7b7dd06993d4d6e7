"""JSON to any URL, signed as the Standard Webhooks specification says."""

from datetime import UTC, datetime

from standardwebhooks.webhooks import Webhook

from matins.definitions.channels import Channel
from matins.notify.channels.base import Kind, Parcel, post
from matins.payloads import encode_json
from matins.signing import standard_signer


def _signer(channel: Channel) -> Webhook | None:
    return standard_signer(channel.secret) if channel.secret else None


def _send(channel: Channel, parcel: Parcel) -> None:
    content = encode_json({"id": parcel.id, **parcel.body, "text": parcel.text})
    now = datetime.now(UTC)
    headers = {"webhook-id": parcel.id, "webhook-timestamp": str(int(now.timestamp()))}
    if signer := _signer(channel):
        headers["webhook-signature"] = signer.sign(parcel.id, now, content)
    post(channel, content, headers=headers)


KIND = Kind(_send, check=_signer)
