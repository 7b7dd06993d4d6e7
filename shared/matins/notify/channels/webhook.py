"""JSON to any URL, signed as the Standard Webhooks specification says."""

from datetime import UTC, datetime

from standardwebhooks.webhooks import Webhook

from matins.notify.channels.base import Kind, Parcel, post
from matins.payloads import encode_json
from matins.workspace.config import Channel


def _signer(channel: Channel) -> Webhook | None:
    secret = channel.secret
    try:
        return (
            Webhook(secret if secret.startswith("whsec_") else secret.encode()) if secret else None
        )
    except Exception:
        raise ValueError("a secret that starts with whsec_ must go on in base64") from None


def _send(channel: Channel, parcel: Parcel) -> None:
    content = encode_json({"id": parcel.id, **parcel.body, "text": parcel.text})
    now = datetime.now(UTC)
    headers = {"webhook-id": parcel.id, "webhook-timestamp": str(int(now.timestamp()))}
    if signer := _signer(channel):
        headers["webhook-signature"] = signer.sign(parcel.id, now, content)
    post(channel, content, headers=headers)


KIND = Kind(_send, check=_signer)
