"""Mail, Slack, SMS, phone calls, pagers: whatever Apprise has a URL for."""

from typing import Any

from matins.definitions.channels import Channel
from matins.notify.channels.base import Kind, Parcel, SendError
from matins.redaction import redact


def _notifier(channel: Channel) -> Any:
    import apprise  # It loads well over a hundred plugins, so only when it is used.

    notifier = apprise.Apprise()
    if not notifier.add(channel.url):
        raise ValueError("Apprise cannot use this URL; see its documentation for the service")
    return notifier


def _send(channel: Channel, parcel: Parcel) -> None:
    body = parcel.body
    trouble = body["verdict"] == "blocked" or body["event"] in (
        "failed",
        "overdue",
        "unknown_write",
    )
    with _notifier(channel).notify(
        title=parcel.title,
        body=parcel.text,
        body_format="markdown",
        notify_type="failure" if trouble else "success" if body["recovered"] else "info",
        timeout=channel.timeout.total_seconds(),
    ) as result:
        if not result:
            said = " ".join(redact(entry.message) for entry in result.logs())[:300]
            raise SendError(f"Apprise reports {result.status.name.lower()}. {said}".strip())


KIND = Kind(_send, check=_notifier)
