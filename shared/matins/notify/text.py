"""Making untrusted text unable to mention anyone or embed anything.

The character that would start a mention, a tag or an image becomes its full-width look-alike. So
whatever mention is still spelled out in a stored message is its template's own.
"""

import re

AT, LESS_THAN, BANG = "\uff20", "\uff1c", "\uff01"

_AUTOLINK = r"<(?:https?://[^\s<>|\"'`]+|[A-Za-z0-9][\w.+-]*@[\w.-]+)>"
# It ends where CJK punctuation starts, since no space comes before that.
URL = r"https?://[^\s<>\"`\u3000-\u303f\uff01-\uff1f\uff3b-\uff65]+"

# Discord honours the first two even inside a word.
_EVERYONE = r"(?:everyone|here)\b|(?:all|channel|room)\b(?![.-]\w)|所有人"
_URL_OR_MENTION = re.compile(
    rf"(?P<url>{URL})|(?<![A-Za-z0-9])@(?!\s)|@(?={_EVERYONE}|\Z)", re.IGNORECASE
)
_MENTION_IN_URL = re.compile(rf"(?<![A-Za-z0-9/=])@|@(?={_EVERYONE}|\Z)", re.IGNORECASE)
_ENCODED_AT = re.compile(r"&(?:#0*64|#x0*40|commat);", re.IGNORECASE)
# <!here>, <@U1>, <at id=all>, <users/all>, and HTML. The next value may finish what one starts.
_STARTS_TAG = rf"(?=[/\\A-Za-z]|\s{{0,9}}(?:[!@#{AT}{BANG}]|at\s+\w+=)|\Z)"
_TAG = re.compile(rf"(?!{_AUTOLINK})<{_STARTS_TAG}")
_IMAGE = re.compile(r"!(?=\[)")
_DEFUSED_TAG = re.compile(LESS_THAN + _STARTS_TAG)

# What a chat service might act on even in code. A tag with no attribute loads and links nothing.
_TAG_IN_CODE = re.compile(r"<(?=[!@#]|users/|at\b|[A-Za-z][^<>]{0,2000}[=|])", re.IGNORECASE)
_MENTION_IN_CODE = re.compile(rf"@(?={_EVERYONE})|(?<![A-Za-z0-9/])@(?=&?\d)", re.IGNORECASE)


def defuse(text: str) -> str:
    """Idempotent. Addresses, links and `a < b` stay as they are."""
    # Tags come after mentions: an autolink that loses its @ is an autolink no longer.
    return _IMAGE.sub(BANG, _TAG.sub(LESS_THAN, defuse_mentions(_ENCODED_AT.sub(AT, text))))


def defuse_mentions(text: str) -> str:
    return _URL_OR_MENTION.sub(lambda found: defuse_url(found[0]) if found["url"] else AT, text)


def defuse_url(url: str) -> str:
    return _MENTION_IN_URL.sub("%40", url)


def defuse_code(code: str) -> str:
    """The least that makes code safe in a chat room: `List<T>` and `@property` stay."""
    return _MENTION_IN_CODE.sub(AT, _TAG_IN_CODE.sub(LESS_THAN, code))


def restore(text: str) -> str:
    """Undo `defuse`, for a place where the text can do no harm."""
    return restore_tags(text).replace(AT, "@").replace(f"{BANG}[", "![")


def restore_tags(text: str) -> str:
    return _DEFUSED_TAG.sub("<", text)
