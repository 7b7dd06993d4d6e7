"""A job file."""

import hashlib
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, model_validator
from pydantic_core import to_jsonable_python

from matins.durations import format_duration
from matins.workspace.clocks import Clock, Cron, Every, check_cron, check_zone
from matins.workspace.config import Money, Routes
from matins.workspace.documents import Duration, PositiveDuration, Section, Text
from matins.workspace.schemas import check_schema
from matins.workspace.templates import check_template

Lane = Literal["realtime", "default", "batch"]
LANES: tuple[str, ...] = get_args(Lane)

# The names a template may use grow as the run does.
_KEY_NAMES = ("job", "owner", "input", "slot", "now", "business_date")
_LOCK_NAMES = (*_KEY_NAMES, "key")
_RUN_NAMES = (*_LOCK_NAMES, "window", "memory")
_STEP_NAMES = (*_RUN_NAMES, "steps")
_END_NAMES = (*_STEP_NAMES, "results", "keys", "verdict", "headline", "details", "output")
_MESSAGE_NAMES = (
    *("job", "owner", "run", "key", "trace_id", "event", "verdict", "reason", "recovered"),
    *("outcome", "headline", "details"),
)


def _using(names: tuple[str, ...]) -> AfterValidator:
    return AfterValidator(partial(check_template, names=names))


def _as_json(value: Any) -> Any:
    """YAML has dates, which would otherwise change type on their way through the database."""
    return to_jsonable_python(value)


Template = Annotated[Text, _using(_RUN_NAMES)]
Data = Annotated[dict[str, Any], AfterValidator(_as_json)]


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
    output_schema: Annotated[Data, AfterValidator(check_schema)] | None = Field(
        default=None, alias="schema"
    )
    pin: dict[str, Annotated[Data, _using(_RUN_NAMES)]] = Field(default={})


class SkillStep(Section):
    id: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    skill: str = Field(pattern=r"^[A-Za-z0-9_-]+$")
    arguments: Annotated[Data, _using(_STEP_NAMES)] = Field(default={}, alias="with")


class Limits(Section):
    turns: int = Field(default=20, ge=1)
    tokens: int = Field(default=200_000, ge=1)
    cost: Money | None = None
    writes: int = Field(default=10, ge=0)
    time: PositiveDuration = timedelta(minutes=15)
    attempts: int = Field(default=5, ge=1, le=1000)
    daily_tokens: int = Field(default=5_000_000, ge=1)
    daily_cost: Money | None = None


class Notify(Routes):
    when: Literal["change", "acted", "always"] = "change"
    fingerprint: Annotated[Text, _using(_END_NAMES)] | None = None
    template: Annotated[Text, _using(_MESSAGE_NAMES)] | None = None


class Memory(Section):
    initial: Data = Field(default={})
    save: Annotated[Data, _using(_END_NAMES)] = Field(default={})
    expires: PositiveDuration | None = None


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
    key: Annotated[Text, _using(_KEY_NAMES)] | None = None
    lock: Annotated[Text, _using(_LOCK_NAMES)] | None = None
    overlap: Literal["skip", "queue"] = "skip"
    missed: Literal["skip"] = "skip"
    lane: Lane = "default"
    deadline: PositiveDuration | None = None
    agent: Agent | None = None
    steps: list[SkillStep] = Field(default=[])
    limits: Limits = Limits()
    notify: Notify = Notify()
    memory: Memory = Memory()

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if bool(self.agent) == bool(self.steps):
            raise ValueError("give the job either `agent` or `steps`")
        ids = [step.id for step in self.steps]
        for repeated in {each for each in ids if ids.count(each) > 1}:
            raise ValueError(f"two steps have the id {repeated!r}; rename one")
        return self

    @property
    def skills(self) -> list[str]:
        """The names and globs of all that it may call."""
        return self.agent.skills if self.agent else [step.skill for step in self.steps]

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
