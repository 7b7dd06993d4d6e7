"""What every kind of channel is made of."""

import base64
import hmac
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import httpx2

from matins.definitions.channels import Channel
from matins.notify.findings.wording import FOR_PAGERS
from matins.notify.formats.links import own_links
from matins.notify.formats.splitting import Measure, json_bytes, split
from matins.notify.formats.styles import Plain
from matins.notify.formats.writer import write
from matins.notify.parcel import Action as Action
from matins.notify.parcel import Attachment as Attachment
from matins.notify.parcel import Body, Payload
from matins.notify.parcel import Parcel as Parcel
from matins.redaction import redact
from matins.tls import tls_context

# A little over, so that our window never ends before the service's does.
MINUTE = timedelta(seconds=61)
SECOND = timedelta(seconds=1.1)

# These are about the message, or say that the endpoint is gone for good. Any other status may be
# a deploy or a secret being rotated.
FINAL_STATUSES = (400, 410, 413, 415, 422)


class SendError(Exception):
    def __init__(self, why: str, *, permanent: bool = False, wait: timedelta = timedelta()) -> None:
        super().__init__(why)
        self.permanent = permanent
        self.wait = wait


@dataclass(frozen=True)
class Kind:
    # One payload for each request that a message takes. They must be the same on every try.
    prepare: Callable[[Channel, Parcel], Sequence[Payload]]
    send: Callable[[Channel, Parcel, Payload], None]
    rates: tuple[tuple[int, timedelta], ...] = ()
    # Whether a message, given its body, is of any use there. If not, it is dropped.
    takes: Callable[[Body], bool] = lambda body: body["reason"] not in FOR_PAGERS
    # If not, no mute, quiet hours or cap holds it.
    disturbs: Callable[[Body], bool] = lambda body: True
    # Raises ValueError for settings that could never work.
    check: Callable[[Channel], object] = lambda channel: None


def texts(parcel: Parcel, style: Plain, limit: int, size: Measure = json_bytes) -> list[str]:
    """The message and its links, in parts that fit."""
    return split(write(parcel.text, style) or "…", limit, size, own_links(parcel, style))


def sign(key: str, message: str) -> str:
    return base64.b64encode(hmac.digest(key.encode(), message.encode(), "sha256")).decode()


def has_final_status(response: httpx2.Response) -> bool:
    return response.status_code in FINAL_STATUSES


def post(
    channel: Channel,
    content: bytes,
    *,
    headers: Mapping[str, str] | None = None,
    query: Mapping[str, str] | None = None,
    is_final: Callable[[httpx2.Response], bool] = has_final_status,
) -> httpx2.Response:
    response = httpx2.post(
        httpx2.URL(channel.url).copy_merge_params(query) if query else channel.url,
        content=content,
        headers={"Content-Type": "application/json; charset=utf-8", **(headers or {})},
        timeout=channel.timeout.total_seconds(),
        verify=tls_context(),
    )
    if not response.is_success:
        asked = response.headers.get("Retry-After", "")
        raise SendError(
            f"HTTP {response.status_code}: {_excerpt(response)}",
            permanent=is_final(response),
            wait=timedelta(seconds=min(int(asked), 3600) if asked.isdecimal() else 0),
        )
    return response


def require_code_zero(
    response: httpx2.Response, fields: tuple[str, str], passing: Collection[int]
) -> None:
    """A chat bot refuses a message inside an HTTP 200."""
    try:
        code, reason = response.json()[fields[0]], response.json().get(fields[1])
    except (ValueError, LookupError, TypeError):
        raise SendError(f"the answer has no {fields[0]}: {_excerpt(response)}") from None
    if code != 0:
        raise SendError(f"refused with {fields[0]} {code}: {reason}", permanent=code not in passing)


def _excerpt(response: httpx2.Response) -> str:
    return " ".join(redact(response.text).split())[:300]
