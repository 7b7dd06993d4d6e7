"""A job file."""

import hashlib
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from typing import Annotated, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from matins.durations import format_duration
from matins.workspace.clocks import Clock, Cron, Every, check_cron, check_zone
from matins.workspace.documents import Duration, PositiveDuration, Section
from matins.workspace.templates import check_template

Lane = Literal["realtime", "default", "batch"]
LANES: tuple[str, ...] = get_args(Lane)

# The names a template may use grow as the run does.
_KEY_NAMES = ("job", "owner", "input", "slot", "now", "business_date")
_LOCK_NAMES = (*_KEY_NAMES, "key")
_RUN_NAMES = (*_LOCK_NAMES, "window")

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Template = Annotated[Text, AfterValidator(partial(check_template, names=_RUN_NAMES))]
KeyTemplate = Annotated[Text, AfterValidator(partial(check_template, names=_KEY_NAMES))]
LockTemplate = Annotated[Text, AfterValidator(partial(check_template, names=_LOCK_NAMES))]


class Trigger(Section):
    cron: Annotated[str, AfterValidator(check_cron)] | None = None
    every: PositiveDuration | None = None
    jitter: Duration | None = None
    grace: PositiveDuration | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.cron is None) == (self.every is None):
            raise ValueError("give each trigger either `cron` or `every`")
        return self


class Agent(Section):
    model: Text = "default"
    role: Template | None = None
    goal: Template
    context: Template | None = None
    output: Template | None = None
    skills: list[Text] = Field(default=[])
    requires: list[Text] = Field(default=[])


class Limits(Section):
    turns: int = Field(default=20, ge=1)
    time: PositiveDuration = timedelta(minutes=15)
    attempts: int = Field(default=5, ge=1, le=1000)


@dataclass(frozen=True)
class Schedule:
    """A clock trigger with its defaults worked out."""

    name: str
    clock: Clock
    offset: timedelta
    grace: timedelta


class Job(Section):
    owner: Text
    review_by: date | None = None
    timezone: Annotated[str, AfterValidator(check_zone)] = "UTC"
    triggers: list[Trigger] = Field(default=[])
    key: KeyTemplate | None = None
    lock: LockTemplate | None = None
    overlap: Literal["skip", "queue"] = "skip"
    missed: Literal["skip"] = "skip"
    lane: Lane = "default"
    agent: Agent
    limits: Limits = Limits()

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def schedules(self, job_name: str) -> list[Schedule]:
        # The same fraction on every beat and every day, so a job's start time is predictable.
        fraction = int.from_bytes(hashlib.sha256(job_name.encode()).digest()[:4]) / 2**32
        return [self._schedule(trigger, fraction) for trigger in self.triggers]

    def _schedule(self, trigger: Trigger, fraction: float) -> Schedule:
        clock: Clock
        if trigger.every:
            name, clock = f"every {format_duration(trigger.every)}", Every(trigger.every)
        else:
            name, clock = f"{trigger.cron} {self.timezone}", Cron(str(trigger.cron), self.zone)
        jitter = trigger.jitter
        if jitter is None:
            jitter = min(clock.period / 10, timedelta(seconds=60))
        grace = trigger.grace or min(clock.period, timedelta(hours=1))
        return Schedule(name, clock, jitter * fraction, grace)
