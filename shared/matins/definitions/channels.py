"""An entry of `channels` in matins.yaml."""

from datetime import timedelta
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from matins.definitions.addresses import Secret, SecretUrl, check_url
from matins.definitions.documents import PositiveDuration, Section, Text
from matins.definitions.mail import SmtpServer, mailbox
from matins.definitions.quiet_hours import QuietHours

_PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue"


class Channel(Section):
    type: Literal[
        "webhook", "slack", "email", "pagerduty", "dingtalk", "wecom", "feishu", "apprise"
    ]
    url: SecretUrl = Field(repr=False)
    secret: Secret = Field(default="", repr=False)
    sender: Text | None = Field(default=None, alias="from")
    to: Text | list[Text] = Field(default=[])
    person: Text | None = None
    per_day: int | None = Field(default=None, ge=0)
    quiet_hours: QuietHours | None = None
    timeout: PositiveDuration = timedelta(seconds=10)

    @property
    def recipients(self) -> list[str]:
        return [self.to] if isinstance(self.to, str) else self.to

    @model_validator(mode="before")
    @classmethod
    def _default_url(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("type") == "pagerduty" and data.get("url") is None:
            return {**data, "url": _PAGERDUTY_URL}
        return data

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.type == "email":
            self._check_mail()
        elif self.sender or self.to:
            raise ValueError("only an email channel takes `from` and `to`; remove them")
        elif self.type != "apprise":
            check_url(self.url)
        if self.secret and self.type in ("slack", "wecom", "apprise"):
            raise ValueError(f"a {self.type} channel takes no `secret`; its URL holds the key")
        if self.type == "pagerduty" and not self.secret:
            raise ValueError("a pagerduty channel needs its integration key as `secret`")
        return self

    def _check_mail(self) -> None:
        SmtpServer.parse(self.url, self.secret)
        if not (self.sender and self.to):
            raise ValueError("an email channel needs `from`, an address, and `to`, one or a list")
        for address in (self.sender, *self.recipients):
            mailbox(address)
