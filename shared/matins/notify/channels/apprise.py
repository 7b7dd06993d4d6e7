"""SMS, phone calls, Discord, Telegram: whatever Apprise has a URL for."""

import html
import logging
import os
import re
from typing import Any

from matins.definitions.channels import Channel
from matins.notify.channels.base import FINAL_STATUSES, Kind, SendError, texts
from matins.notify.formats.html import links_html, write_html
from matins.notify.formats.splitting import utf16_units
from matins.notify.formats.styles import ChatText, Discord, FencedMarkdown, Mrkdwn, Plain
from matins.notify.parcel import Attachment, Parcel, Payload
from matins.redaction import redact

_MOST_ATTACHED = 8 * 2**20  # Discord takes 10 MB.
# Parts of a shorter limit could not hold a signed link. SMS gateways join long texts themselves.
_SHORTEST_SPLIT = 1000
_NO_LIMIT = 2**20
_ROOM_FOR_TITLE = 150
# Apprise gives an HTTP status only in its log.
_STATUS = re.compile(r"error=(\d{3})\b")
_DISCORD_MENTION = re.compile(r"<@&?\d+>|(?<![\w/=])@(?:everyone\b|here\b|&?\d+)")


def _notifier(channel: Channel) -> Any:
    import apprise  # It loads well over a hundred plugins, so only when it is used.

    # What it logs may quote a signed link. It comes back in the SendError, where that is masked.
    logging.getLogger("apprise").propagate = False
    notifier = apprise.Apprise()
    if not notifier.add(channel.url):
        raise ValueError("Apprise cannot use this URL; see its documentation for the service")
    return notifier


def _prepare(channel: Channel, parcel: Parcel) -> list[Payload]:
    """A URL may list several services, which each take their own format."""
    return [
        {"service": number, **payload}
        for number, service in enumerate(_notifier(channel))
        for payload in _for_service(channel, service, parcel)
    ]


def _splits(channel: Channel, service: Any) -> bool:
    """Not where the URL says what to do with a long text, or the service has no known limit."""
    from apprise import NotifyBase

    known = service.body_maxlen != NotifyBase.body_maxlen
    return known and service.body_maxlen >= _SHORTEST_SPLIT and "overflow=" not in channel.url


def _for_service(channel: Channel, service: Any, parcel: Parcel) -> list[Payload]:
    limit = service.body_maxlen - _ROOM_FOR_TITLE if _splits(channel, service) else _NO_LIMIT
    form = service.resolve_format("markdown").value
    if form == "html":
        bodies = _pages(parcel, limit)
    else:
        bodies = texts(parcel, _style(service, form), limit, utf16_units)
    return [
        {"body": body, "format": form, "last": number == len(bodies)}
        for number, body in enumerate(bodies, 1)
    ]


def _pages(parcel: Parcel, limit: int) -> list[str]:
    page = write_html(parcel.text, for_mail=False) + links_html(parcel)
    if utf16_units(page) <= limit:
        return [page]
    # HTML cannot be cut just anywhere, so a long message goes without its formatting.
    parts = texts(parcel, ChatText(), limit, lambda text: utf16_units(_as_html(text)))
    return [*map(_as_html, parts)]


def _as_html(text: str) -> str:
    return html.escape(text, quote=False).replace("\n", "<br>")


def _style(service: Any, form: str) -> Plain:
    if _is_discord(service):
        return Discord()
    if form != "markdown":
        return ChatText()
    return Mrkdwn() if service.service_name == "Slack" else FencedMarkdown()


def _is_discord(service: Any) -> bool:
    return str(service.service_name) in ("Discord", "Guilded", "Fluxer")


def _send(channel: Channel, parcel: Parcel, payload: Payload) -> None:
    service = _notifier(channel)[payload["service"]]
    _adapt(channel, service)
    # Files are linked too, since Apprise says yes for some services that drop them.
    attach = payload["last"] and service.attachment_support
    files = parcel.files_within(_MOST_ATTACHED) if attach else []
    try:
        _notify(service, channel, parcel, payload, files)
    except SendError as error:
        if not (files and error.permanent):
            raise
        _notify(service, channel, parcel, payload, [])


def _adapt(channel: Channel, service: Any) -> None:
    from apprise import OverflowMode

    if _splits(channel, service):  # Apprise's escapes can take a part past the limit again.
        service.overflow_mode = OverflowMode.SPLIT
    # `requests` does not read SSL_CERT_FILE. Apprise hands it this setting as `verify`.
    bundle = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    if bundle and service.verify_certificate and not os.environ.get("REQUESTS_CA_BUNDLE"):
        service.verify_certificate = bundle
    if service.service_name == "Slack" and service.resolve_format("markdown").value == "markdown":
        # The text is in Slack's format already, and Apprise's conversion can make a mention.
        service.dialect_convert = lambda body, *_, **__: body
    if _is_discord(service):
        # For an embed, Apprise makes a mention of whatever follows any @, as in an address.
        pings, configured = service.ping_payload, " ".join(service.ping)
        service.ping_payload = lambda *found: pings(
            configured, *_DISCORD_MENTION.findall(" ".join(found))
        )


def _notify(
    service: Any, channel: Channel, parcel: Parcel, payload: Payload, files: list[Attachment]
) -> None:
    from apprise import Apprise
    from apprise.attachment.memory import AttachMemory

    attached: Any = [
        AttachMemory(content=file.read(), name=file.safe_name, mimetype=file.safe_type)  # type: ignore[no-untyped-call]
        for file in files
    ]
    with Apprise(service).notify(
        title=parcel.title,
        body=payload["body"],
        body_format=payload["format"],
        notify_type=parcel.tone,
        attach=attached or None,
        timeout=channel.timeout.total_seconds(),
    ) as result:
        if not result:
            said = " ".join(redact(entry.message) for entry in result.logs())
            statuses = {int(status) for status in _STATUS.findall(said)}
            raise SendError(
                f"Apprise reports {result.status.name.lower()}. {said}".strip(),
                permanent=bool(statuses) and statuses <= set(FINAL_STATUSES),
            )


KIND = Kind(_prepare, _send, check=_notifier)
