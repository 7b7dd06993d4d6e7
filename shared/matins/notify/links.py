"""The links that answer a question. They are signed as a message is sent, and never stored."""

import hashlib
from dataclasses import astuple, dataclass
from datetime import datetime, timedelta

from itsdangerous import BadData, URLSafeSerializer

from matins.errors import MatinsError
from matins.settings import Settings

PATH = "/answers"
_LASTS = timedelta(days=7)


@dataclass(frozen=True)
class Link:
    question: str
    approves: bool
    channel: str
    person: str | None  # Who reads that channel, if only one does.
    expires: int


def make_links(
    settings: Settings, question: str, channel: str, person: str | None, sent_at: datetime
) -> dict[str, str]:
    """Nothing, unless the console's address and the secret are both set."""
    if not (settings.console_url and settings.link_secret):
        return {}
    expires = int((sent_at + _LASTS).timestamp())
    return {
        f"{verb}_url": f"{settings.console_url}{PATH}/"
        + _signer(settings).dumps(astuple(Link(question, approves, channel, person, expires)))
        for verb, approves in (("approve", True), ("reject", False))
    }


def read_link(settings: Settings, token: str) -> Link | None:
    """None for one that Matins did not sign."""
    try:
        return Link(*_signer(settings).loads(token))
    except BadData:
        return None


def _signer(settings: Settings) -> URLSafeSerializer:
    if not settings.link_secret:
        raise MatinsError("MATINS_LINK_SECRET is not set, so no link can be checked")
    options = {"digest_method": hashlib.sha256}
    return URLSafeSerializer(settings.link_secret, salt="answer", signer_kwargs=options)
