"""The links in a message. They are signed as it is sent, and never stored."""

import hashlib
from dataclasses import astuple, dataclass
from datetime import timedelta
from typing import ClassVar, TypeVar

from itsdangerous import BadData, URLSafeSerializer

from matins.errors import MatinsError
from matins.settings import Settings

# All are under one path, so that a proxy has only this to expose.
PATH = "/answers"
LASTS = timedelta(days=7)


@dataclass(frozen=True)
class QuestionLink:
    path: ClassVar[str] = PATH
    salt: ClassVar[str] = "answer"

    question: str
    approves: bool
    channel: str
    person: str | None  # Who reads that channel, if only one does.
    expires: int


@dataclass(frozen=True)
class FindingsLink:
    path: ClassVar[str] = f"{PATH}/findings"
    salt: ClassVar[str] = "findings"

    message: str  # It is good for the findings that this is about.
    mutes: bool
    channel: str
    person: str | None
    expires: int


@dataclass(frozen=True)
class FileLink:
    path: ClassVar[str] = f"{PATH}/files"
    salt: ClassVar[str] = "file"

    file: str
    expires: int


Link = QuestionLink | FindingsLink | FileLink
L = TypeVar("L", QuestionLink, FindingsLink, FileLink)


def url_of(settings: Settings, link: Link) -> str | None:
    """None unless the console's address and the secret are both set."""
    if not (settings.console_url and settings.link_secret):
        return None
    return f"{settings.console_url}{link.path}/{_signer(settings, link.salt).dumps(astuple(link))}"


def read_link(settings: Settings, kind: type[L], token: str) -> L | None:
    """None for one that Matins did not sign."""
    try:
        return kind(*_signer(settings, kind.salt).loads(token))
    except BadData:
        return None


def _signer(settings: Settings, salt: str) -> URLSafeSerializer:
    if not settings.link_secret:
        raise MatinsError("MATINS_LINK_SECRET is not set, so no link can be checked")
    options = {"digest_method": hashlib.sha256}
    return URLSafeSerializer(settings.link_secret, salt=salt, signer_kwargs=options)
