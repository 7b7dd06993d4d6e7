"""An entry of `channels` in matins.yaml."""

from datetime import timedelta
from typing import Literal, Self

from pydantic import Field, model_validator

from matins.definitions.addresses import Secret, SecretUrl, check_url
from matins.definitions.documents import PositiveDuration, Section, Text
from matins.definitions.quiet_hours import QuietHours


class Channel(Section):
    type: Literal["webhook", "dingtalk", "wecom", "feishu", "apprise"]
    url: SecretUrl = Field(repr=False)
    secret: Secret = Field(default="", repr=False)
    person: Text | None = None
    per_day: int | None = Field(default=None, ge=0)
    quiet_hours: QuietHours | None = None
    timeout: PositiveDuration = timedelta(seconds=10)

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.type != "apprise":
            check_url(self.url)
        if self.secret and self.type in ("wecom", "apprise"):
            raise ValueError(f"a {self.type} channel takes no `secret`; its URL holds the key")
        return self
