"""The ways in which programs write a secret out. Pure."""

import base64
import html.entities
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

_SPACE = r"(?:\s|\\{1,4}[nrt]|(?i:%(?:25)?(?:20|09|0a|0d))|&#(?:9|10|13);|\+){1,200}"
_PIECES = re.compile(r"[A-Za-z0-9]+|\s+|\\+|.", re.ASCII | re.DOTALL)


@dataclass(frozen=True)
class Spelling:
    """Some text, with any of its signs escaped for a URL, JSON, HTML, Python or a shell."""

    text: str

    @cached_property
    def anchor(self) -> str:
        """What no escaping changes. Looking for this first is far quicker than any pattern."""
        return max(re.split(r"[^A-Za-z0-9]+", self.text), key=len)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile("".join(map(_escaped_or_not, _PIECES.findall(self.text))))


def spellings(secret: str) -> set[Spelling]:
    data = secret.encode(errors="replace")
    return set(map(Spelling, (secret, data.hex(), data.hex().upper(), *_in_base64(data))))


def _in_base64(data: bytes) -> Iterator[str]:
    """Inside longer text, such as `user:secret`, it can start at any of three offsets."""
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + data).decode()
        # The characters at each end also depend on what is around it.
        middle = encoded[-(-offset * 4 // 3) : (offset + len(data)) * 4 // 3]
        yield from (middle, middle.replace("+", "-").replace("/", "_"))


def _escaped_or_not(piece: str) -> str:
    if piece.isascii() and piece.isalnum():
        return piece
    if piece.isascii() and piece.isspace():
        return _SPACE
    if piece[0] == "\\":  # As one run, or the ways to share it out would multiply.
        return rf"(?:\\|(?i:%(?:25)?5c)){{{len(piece)},{8 * len(piece)}}}"
    code, utf8 = ord(piece), piece.encode(errors="replace")
    utf16 = piece.encode("utf-16-be", errors="replace").hex(" ", 2).split()
    numbered = [
        "".join(f"%(?:25)?{byte:02x}" for byte in utf8),
        "".join(rf"\\{{1,4}}x{byte:02x}" for byte in utf8),
        "".join(rf"\\{{1,4}}u{unit}" for unit in utf16),
        rf"\\{{1,4}}(?:x{code:02x}|U{code:08x})",
        f"&#0*{code};|&#x0*{code:x};",
    ]
    if name := "apos" if piece == "'" else html.entities.codepoint2name.get(code):
        numbered.append(f"&{name};")
    # A shell closes its quotes to write one.
    quoted = r"""'"'"'|'\\''|""" if piece == "'" else ""
    return rf"(?:{quoted}(?i:{'|'.join(numbered)})|\\{{0,7}}{re.escape(piece)})"
