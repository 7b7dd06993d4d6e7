"""Which of this process's environment variables are credentials, to be kept from its children."""

import os
import re
from collections.abc import Collection, Iterable

from matins.redaction import conceal_variables, holds_secret, listed_variables

# Wider than what is masked: a wrong guess costs a line in `secrets`, and corrupts no text.
_CREDENTIAL = re.compile(
    r"(KEYS?|TOKEN|SECRETS?|PASS(WD|WORD|PHRASE)?|_PWD|CREDS|CREDENTIALS?|COOKIE|AUTH|DSN|WEBHOOK)"
    r"(_|\d|$)|(^|_)PAT$|DATABASE_URL|^MATINS_|^OTEL_.*HEADERS$",
    re.I,
)
_ACCOUNT = re.compile(r"(^|_)(USER|USERNAME|LOGIN|EMAIL|HOST|REGION)$")
_WORD = re.compile(r"[A-Za-z][a-z]{,10}")
_OWN_SERVERS = ("MATINS_DATABASE_URL", "MATINS_REDIS_URL", "MATINS_BROKER_URL")

_declared = set(listed_variables())


def declare(names: Collection[str]) -> None:
    """These are credentials from now on. Masking is for every job, so a user's name or a plain
    word is left out of that: one job could otherwise corrupt another's text.
    """
    conceal_variables(secret_values(names))
    _declared.update(names)


def secret_values(names: Iterable[str]) -> dict[str, str]:
    """Of those that are set, and are neither an account's name nor a plain word."""
    values = {name: os.environ.get(name, "").strip() for name in names if not _ACCOUNT.search(name)}
    return {name: value for name, value in values.items() if value and not _WORD.fullmatch(value)}


def is_credential_name(name: str) -> bool:
    return bool(_CREDENTIAL.search(name)) or name in listed_variables()


def credentials(besides: Iterable[str] = ()) -> frozenset[str]:
    """The names of those that are set."""
    servers = {os.environ[name] for name in _OWN_SERVERS if os.environ.get(name)}
    return frozenset(
        name
        for name, value in os.environ.items()
        if name in _declared or _CREDENTIAL.search(name) or value in servers or holds_secret(value)
    ).difference(besides)


def environment_without(names: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in names}
