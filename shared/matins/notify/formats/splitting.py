"""Making written text fit a service's limit, without cutting a link or leaving code open."""

import re
from bisect import bisect_right
from collections.abc import Callable

from matins.notify.formats.parsing import CUT
from matins.notify.formats.styles import FENCE
from matins.payloads import encode_json

Measure = Callable[[str], int]

_MOST_PARTS = 5
_ROOM_FOR_NUMBERING = 16
_ROOM_FOR_FENCE = 8
# A link, a mention, a code span, an entity, or the two sides of an address's @.
_UNBREAKABLE = re.compile(
    r"<[^<>\n]+>|\[[^][\n]+\]\([^()\s]+\)|https?://[!-~]+|`[^`\n]+`|&\w+;|.@+", re.ASCII
)


def json_bytes(text: str) -> int:
    """As it travels: some services count the request, escapes included."""
    return len(encode_json(text))


def utf16_units(text: str) -> int:
    """What most services mean by characters."""
    return len(text.encode("utf-16-le", errors="replace")) // 2


def split(text: str, limit: int, size: Measure = json_bytes, ending: str = "") -> list[str]:
    """A few numbered parts. Past those the middle goes; the last line and `ending` stay."""
    if size(whole := paragraphs(text, ending)) <= limit:
        return [whole]
    room = limit - _ROOM_FOR_NUMBERING
    last_line = _take(text.rpartition("\n")[2].removeprefix(FENCE), room // 4, size)[0]
    parts: list[str] = []
    while text and len(parts) < _MOST_PARTS - 1:
        part, text = _take(text, room, size)
        parts.append(part)
    if size(text) > room:
        notice = paragraphs(CUT, last_line)
        spare = room - size(f"\n\n{notice}\n\n") - min(size(ending), room // 3)
        text = paragraphs(_take(text, spare, size)[0], notice)
    parts += pieces(paragraphs(text or parts.pop(), ending), room, size)
    return [f"{part}\n\n({n}/{len(parts)})" for n, part in enumerate(parts, 1)]


def pieces(text: str, room: int, size: Measure) -> list[str]:
    """All of the text, in as many pieces as it takes."""
    found = []
    while text:
        piece, text = _take(text, room, size)
        found.append(piece)
    return [piece for piece in found if piece]


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _take(text: str, room: int, size: Measure) -> tuple[str, str]:
    """The longest start that fits, and the rest."""
    if len(text) <= room and size(text) <= room:
        return text, ""
    room -= _ROOM_FOR_FENCE
    fits = bisect_right(range(1, min(len(text), room) + 1), room, key=lambda n: size(text[:n]))
    end = _break_before(text, max(fits, 1))
    head, rest = text[:end].rstrip(), text[end:].lstrip("\n")
    if head.split("\n").count(FENCE) % 2 == 0:
        return head, rest
    if rest.partition("\n")[0] == FENCE:
        return f"{head}\n{FENCE}", rest.removeprefix(FENCE).lstrip("\n")
    return f"{head}\n{FENCE}", f"{FENCE}\n{rest}"


def _break_before(text: str, fits: int) -> int:
    for separator in ("\n\n", "\n"):
        if (found := text.rfind(separator, fits // 2, fits)) > 0:
            return found
    end = text.rfind(" ", fits // 2, fits) + 1 or fits
    line = text.rfind("\n", 0, end) + 1
    for span in _UNBREAKABLE.finditer(text, line, end + 2 * fits):
        if span.start() < end < span.end() and span.start() > len(FENCE) + 1:
            return span.start()
    return end
