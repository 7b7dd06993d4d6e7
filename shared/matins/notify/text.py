"""Making untrusted text safe for a chat room, and making it fit."""

import re
from bisect import bisect_right

from matins.payloads import encode_json

# Each service has its own way to ring everyone: @all, @channel, <!here>, <at id=all>, <users/all>.
# An @ inside a word is an e-mail address, unless it is one that Discord honours even there.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@|@(?=everyone|here|all\b|所有人)", re.IGNORECASE)
_TAG = re.compile(r"<(?=\s*[!@#/A-Za-z])")
_IMAGE = re.compile(r"!(?=\[)")

_MOST_PARTS = 5
_ROOM_FOR_NUMBERING = 16


def defuse(text: str) -> str:
    """Swap the characters that start a mention, a tag or an image for full-width look-alikes."""
    return _IMAGE.sub("\uff01", _MENTION.sub("\uff20", _TAG.sub("\uff1c", text)))


def split(text: str, max_bytes: int | None) -> list[str]:
    """A few numbered parts. If that is not enough the middle goes, so the last line survives."""
    if max_bytes is None or _size(text) <= max_bytes:
        return [text]
    room = max_bytes - _ROOM_FOR_NUMBERING
    parts: list[str] = []
    while text:
        if len(parts) == _MOST_PARTS - 1 and _size(text) > room:
            last_line = _head(text.rpartition("\n")[2], room // 4)
            ending = f"\n\n[Cut here. `matins show` has it all.]\n\n{last_line}"
            parts.append(_head(text, room - _size(ending)) + ending)
            break
        parts.append(part := _head(text, room))
        text = text[len(part) :]
    return [f"{part.strip()}\n\n({n}/{len(parts)})" for n, part in enumerate(parts, 1)]


def _size(text: str) -> int:
    """In bytes, as it travels: some services count the request, escapes included."""
    return len(encode_json(text))


def _head(text: str, room: int) -> str:
    """The longest start of `text` that fits, ending at a line break if one is near."""
    fits = bisect_right(range(1, min(len(text), room) + 1), room, key=lambda n: _size(text[:n]))
    if fits < len(text) and (line_end := text.rfind("\n", fits // 2, fits)) > 0:
        return text[: line_end + 1]
    return text[:fits]
