"""JSON to any URL, signed as the Standard Webhooks specification says."""

import re
from datetime import UTC, datetime

from standardwebhooks.webhooks import Webhook

from matins.definitions.channels import Channel
from matins.notify.channels.base import Kind, post
from matins.notify.formats.links import own_links
from matins.notify.formats.splitting import paragraphs
from matins.notify.formats.styles import Markdown
from matins.notify.formats.writer import write
from matins.notify.parcel import Parcel, Payload
from matins.payloads import encode_json
from matins.signing import standard_signer

_LINK = re.compile(r"\][(:]")
# Labelled as one of Matins's own, or leading to what a converter for Slack makes a mention.
_MISLEADING_LINK = re.compile(
    r"\[\W{0,9}(?:approve|reject|acknowledge|mute|download)|\][(:]\s*<?[!@#&\\]", re.IGNORECASE
)


def _signer(channel: Channel) -> Webhook | None:
    return standard_signer(channel.secret) if channel.secret else None


def _prepare(channel: Channel, parcel: Parcel) -> list[Payload]:
    # A program may read what a template wrote, so it is rewritten only where a link could mislead.
    text = parcel.text
    if _LINK.search(text) and (parcel.actions or _MISLEADING_LINK.search(text)):
        text = write(text, Markdown())
    files = [
        {"name": file.name, "content_type": file.content_type, "size": file.size, "url": file.url}
        for file in parcel.files
    ]
    text = paragraphs(text, own_links(parcel, Markdown()))
    return [{"id": parcel.id, **parcel.body, "files": files, "text": text}]


def _send(channel: Channel, parcel: Parcel, payload: Payload) -> None:
    content, now = encode_json(payload), datetime.now(UTC)
    headers = {"webhook-id": parcel.id, "webhook-timestamp": str(int(now.timestamp()))}
    if signer := _signer(channel):
        headers["webhook-signature"] = signer.sign(parcel.id, now, content)
    post(channel, content, headers=headers)


KIND = Kind(_prepare, _send, check=_signer)
