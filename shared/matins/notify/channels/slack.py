"""A Slack incoming webhook."""

from typing import Any

import httpx2

from matins.definitions.channels import Channel
from matins.notify.channels.base import SECOND, Kind, has_final_status, post, texts
from matins.notify.formats.splitting import pieces, utf16_units
from matins.notify.formats.styles import Mrkdwn
from matins.notify.parcel import Parcel, Payload, title_of
from matins.payloads import encode_json

_SECTION_CHARS = 3000
# Slack documents no total for a message's blocks, and is reported to refuse about 13,000.
_MESSAGE_CHARS = 11_000
# These come as 403 or 404, and Slack says not to retry them.
_FINAL_ERRORS = ("action_prohibited", "channel_not_found", "posting_to_general_channel_denied")


def _prepare(channel: Channel, parcel: Parcel) -> list[Payload]:
    style = Mrkdwn()
    return [
        {
            "text": style.text(title_of(parcel.body)),  # What a notification shows.
            "blocks": _blocks(text, parcel.body.get("job")),
            # A preview would load a stranger's page, or visit a signed link.
            "unfurl_links": False,
            "unfurl_media": False,
        }
        for text in texts(parcel, style, _MESSAGE_CHARS, utf16_units)
    ]


def _blocks(text: str, job: str | None) -> list[dict[str, Any]]:
    """The line that names the job and the run is set small."""
    before, found, rest = text.rpartition(f"\n\n{job} · ")
    line, _, after = (found + rest).strip().partition("\n\n")
    if not found or "\n" in line or utf16_units(line) > _SECTION_CHARS or before.count("```") % 2:
        return _sections(text)
    return [*_sections(before), {"type": "context", "elements": [_mrkdwn(line)]}, *_sections(after)]


def _sections(text: str) -> list[dict[str, Any]]:
    return [
        {"type": "section", "text": _mrkdwn(piece)}
        for piece in pieces(text, _SECTION_CHARS, utf16_units)
    ]


def _mrkdwn(text: str) -> dict[str, Any]:
    # Unless it is verbatim, Slack makes mentions of @names.
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def _send(channel: Channel, parcel: Parcel, payload: Payload) -> None:
    post(channel, encode_json(payload), is_final=_is_final)


def _is_final(response: httpx2.Response) -> bool:
    return has_final_status(response) or response.text.strip() in _FINAL_ERRORS


KIND = Kind(_prepare, _send, rates=((1, SECOND),))
