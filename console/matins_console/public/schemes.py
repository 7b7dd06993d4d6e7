"""How each kind of sender proves who it is, and where it puts an event's id and type."""

import base64
import contextlib
import hmac
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from fastapi import HTTPException, Request
from standardwebhooks.webhooks import WebhookVerificationError

from matins.definitions.triggers import Webhook, read_variable
from matins.errors import MatinsError
from matins.redaction import conceal
from matins.signing import standard_signer
from matins_console.bodies import decoded, read_body

W = TypeVar("W", bound=Webhook)


class Unproven(Exception):
    """The request does not show that its sender knows the secret."""


@dataclass(frozen=True)
class Delivery:
    headers: Mapping[str, str]
    query: Mapping[str, str]
    body: bytes
    as_sent: bytes  # Before it was decompressed.

    @classmethod
    async def of(cls, request: Request, max_bytes: int) -> Self:
        sent = await read_body(request, max_bytes)
        body = decoded(sent, request.headers.get("content-encoding", ""), max_bytes)
        return cls(request.headers, request.query_params, body, sent)

    def header(self, names: tuple[str, ...]) -> str | None:
        return next(filter(None, map(self.headers.get, names)), None)


@dataclass(frozen=True)
class Scheme:
    verify: Callable[[str, Delivery], None]
    id_headers: tuple[str, ...]
    type_headers: tuple[str, ...] = ()


def _verify_standard(secret: str, delivery: Delivery) -> None:
    try:
        standard_signer(secret).verify(delivery.body, dict(delivery.headers), json_parse=False)
    except WebhookVerificationError as error:
        raise Unproven(
            f"{error}; see webhook-id, webhook-timestamp and webhook-signature"
        ) from None
    except ValueError as error:
        raise MatinsError(str(error)) from None


def _verify_github(secret: str, delivery: Delivery) -> None:
    expected = "sha256=" + hmac.new(secret.encode(), delivery.body, "sha256").hexdigest()
    if not _same(delivery.headers.get("x-hub-signature-256"), expected):
        raise Unproven("X-Hub-Signature-256 is missing or wrong")


def _verify_token(secret: str, delivery: Delivery) -> None:
    kind, _, credentials = delivery.headers.get("authorization", "").partition(" ")
    offered = [delivery.headers.get("x-gitlab-token"), delivery.query.get("token")]
    if kind.lower() == "bearer":
        offered.append(credentials.strip())
    elif kind.lower() == "basic":
        with contextlib.suppress(ValueError):
            offered.append(base64.b64decode(credentials).decode().partition(":")[2])
    if not any(_same(token, secret) for token in offered):
        raise Unproven("The token is missing or wrong; send it as `Authorization: Bearer TOKEN`")


def _same(offered: str | None, expected: str) -> bool:
    return hmac.compare_digest((offered or "").encode(), expected.encode())


SCHEMES = {
    "standard": Scheme(_verify_standard, ("webhook-id", "idempotency-key")),
    "github": Scheme(_verify_github, ("x-github-delivery",), ("x-github-event",)),
    "token": Scheme(_verify_token, ("idempotency-key", "webhook-id"), ("x-gitlab-event",)),
}


def _verify(scheme: Scheme, secret: str, delivery: Delivery) -> None:
    """Some senders sign a body before they compress it, and some after."""
    if delivery.as_sent != delivery.body:
        with contextlib.suppress(Unproven, MatinsError):
            return scheme.verify(secret, replace(delivery, body=delivery.as_sent))
    return scheme.verify(secret, delivery)


def proven(hooks: Iterable[W], delivery: Delivery) -> W:
    """The first whose secret the sender knows. With two, a secret can be changed without a gap."""
    failures: list[Exception] = []
    for hook in hooks:
        try:
            if hook.secret_env:
                _verify(SCHEMES[hook.scheme], conceal(read_variable(hook.secret_env)), delivery)
            return hook
        except Unproven as error:
            failures.append(HTTPException(401, f"{error}."))
        except MatinsError as error:  # Our fault, so the sender should try again.
            failures.insert(0, error)
    raise failures[0]
