"""The server and the addresses of an `email` channel."""

from dataclasses import dataclass, field
from email.errors import MessageError
from email.headerregistry import Address
from email.policy import default
from typing import Literal, Self
from urllib.parse import unquote, urlsplit

from matins.redaction import conceal

_EXAMPLE = "smtp://user@host:587 or smtps://user@host, with the password in `secret`"


@dataclass(frozen=True)
class SmtpServer:
    host: str
    port: int
    tls: Literal["implicit", "starttls", "none"]
    user: str
    password: str = field(repr=False)

    @classmethod
    def parse(cls, url: str, secret: str = "") -> Self:
        """Raises ValueError, which never quotes the URL."""
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            parts, port = urlsplit(""), None
        known = parts.scheme in ("smtp", "smtps") and parts.query in ("", "starttls=no")
        if not (known and parts.hostname) or port == 0 or parts.path.strip("/") or parts.fragment:
            raise ValueError(
                f"expected a `url` such as {_EXAMPLE}; if the password has a / ? or #, "
                "give it as `secret` instead"
            )
        user, password = unquote(parts.username or ""), conceal(unquote(parts.password or ""))
        if password and secret:
            raise ValueError("the password is both in `url` and in `secret`; remove one")
        if bool(user) != bool(password := password or secret):
            raise ValueError(f"a login needs both a user and a password, as in {_EXAMPLE}")
        if not (user + password).isascii():
            raise ValueError("the user and the password must be ASCII; use an app password")
        if parts.query and (user or parts.scheme == "smtps"):
            raise ValueError("`starttls=no` is only for smtp:// with no login; remove it")
        if parts.scheme == "smtps":
            return cls(parts.hostname, port or 465, "implicit", user, password)
        tls: Literal["starttls", "none"] = "none" if parts.query else "starttls"
        return cls(parts.hostname, port or (587 if user else 25), tls, user, password)


def mailbox(text: str) -> Address:
    """Raises ValueError."""
    try:
        header = default.header_factory("to", text)
        (address,) = header.addresses
        if not header.defects and address.domain and address.addr_spec.isascii():
            return Address(address.display_name, address.username, address.domain)
    except (ValueError, LookupError, AttributeError, MessageError):
        pass
    raise ValueError(
        f"{text!r} is not one mail address; write ops@example.com or Ops <ops@example.com>, "
        "and several as a list"
    )
