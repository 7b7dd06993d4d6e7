"""The hours of each day in which a channel's messages are held. Pure."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from matins.definitions.documents import Section, one_or_more
from matins.definitions.timing.zones import check_zone

Exemption = Literal["critical", "warning", "info", "failed", "blocked", "overdue"]


def _time_of_day(value: object) -> time:
    if not (found := re.fullmatch(r"([01]?\d|2[0-4]):([0-5]\d)", str(value).strip())):
        raise ValueError(f'expected a time of day such as "07:00" or "22:30", got {value!r}')
    return time(int(found[1]) % 24, int(found[2]))


TimeOfDay = Annotated[time, PlainValidator(_time_of_day, json_schema_input_type=str)]


class QuietHours(Section):
    start: TimeOfDay = Field(alias="from")
    end: TimeOfDay = Field(alias="to")
    exempt: Annotated[list[Exemption], one_or_more(Exemption)] = Field(default=[], alias="except")
    timezone: Annotated[str, AfterValidator(check_zone)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _not_one_text(cls, data: object) -> object:
        if isinstance(data, str):
            raise ValueError('write them as {from: "22:00", to: "07:00"}')
        return data

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.start == self.end:
            raise ValueError("`from` and `to` are the same time; give the hours to be quiet in")
        return self

    def until(self, now: datetime, default_zone: ZoneInfo) -> datetime | None:
        """When they end, or None if `now` is outside them."""
        local = now.astimezone(ZoneInfo(self.timezone) if self.timezone else default_zone)
        begun, before_end = local.time() >= self.start, local.time() < self.end
        if not (begun and before_end if self.start < self.end else begun or before_end):
            return None
        day = local.date() + timedelta(days=not before_end)
        # On the night that the clocks go back, the end may be in the hour that comes twice.
        ends = (datetime.combine(day, self.end.replace(fold=n), local.tzinfo) for n in (0, 1))
        return next(end for each in ends if (end := each.astimezone(UTC)) > now)
