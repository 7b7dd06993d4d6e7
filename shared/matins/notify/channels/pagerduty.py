"""PagerDuty's Events API v2."""

import hashlib

from matins.definitions.channels import Channel
from matins.findings import Stated
from matins.notify.channels.base import MINUTE, Kind, post
from matins.notify.formats.styles import Plain
from matins.notify.formats.writer import write
from matins.notify.incidents import Change, changes
from matins.notify.parcel import Parcel, Payload, title_of
from matins.notify.text import defuse
from matins.payloads import encode_json

_KEY_CHARS = 32
_DEDUP_KEY_CHARS = 255
_SUMMARY_CHARS = 1024
_DETAIL_CHARS = 8000  # An event may have 512 KB.
_FINDING_DETAILS = ("summary", "evidence", "unverified", "first_seen", "last_seen")


def _check(channel: Channel) -> None:
    if len(channel.secret) != _KEY_CHARS:
        raise ValueError(
            f"`secret` has {len(channel.secret)} characters, and an integration key has "
            f"{_KEY_CHARS}; copy the key of the service's Events API v2 integration"
        )


def _prepare(channel: Channel, parcel: Parcel) -> list[Payload]:
    return [_event(parcel, change) for change in changes(parcel.id, parcel.body)]


def _event(parcel: Parcel, change: Change) -> Payload:
    key = change.key
    if len(key) > _DEDUP_KEY_CHARS:
        key = hashlib.sha256(key.encode()).hexdigest()
    event = {"event_action": change.action, "dedup_key": key}
    if change.action != "trigger":
        return event
    about = change.finding or change.body
    headline = (
        about["headline"]
        if not change.finding
        else Stated(about["subject"], about["severity"], about["summary"]).sentence
    )
    payload = {
        "summary": title_of({**about, "headline": headline}, _SUMMARY_CHARS),
        "source": about.get("job") or "matins",
        "severity": change.severity,
        "component": about.get("subject"),
        "group": about.get("scope"),
        "class": "finding" if change.finding else about["event"],
        "custom_details": _details(parcel, change),
    }
    links = [{"href": action.url, "text": f"{action.label} in Matins"} for action in parcel.actions]
    links += [{"href": f.url, "text": f"Download {f.safe_name}"} for f in parcel.files if f.url]
    return {
        **event,
        "payload": {name: value for name, value in payload.items() if value},
        "client": "Matins",
        "links": links,
    }


def _details(parcel: Parcel, change: Change) -> dict[str, str]:
    body, finding = change.body, change.finding
    if finding:
        details = {name: finding.get(name) for name in ("id", *_FINDING_DETAILS, "run")}
        details["unverified"] = ", ".join(details["unverified"] or ())
    else:
        text = parcel.text if body is parcel.body else defuse(body.get("details") or "")
        details = {"message": write(text, Plain()), "run": body.get("run")}
    details |= {name: body.get(name) for name in ("owner", "trace_id")}
    if unlinked := [file.safe_name for file in parcel.files if not file.url]:
        details["files"] = f"{', '.join(unlinked)} (run `{parcel.files_command}`)"
    return {name: str(value)[:_DETAIL_CHARS] for name, value in details.items() if value}


def _send(channel: Channel, parcel: Parcel, payload: Payload) -> None:
    post(channel, encode_json({"routing_key": channel.secret, **payload}))


KIND = Kind(
    _prepare,
    _send,
    rates=((120, MINUTE),),
    takes=lambda body: bool(changes("", body)),
    disturbs=lambda body: any(each.action == "trigger" for each in changes("", body)),
    check=_check,
)
