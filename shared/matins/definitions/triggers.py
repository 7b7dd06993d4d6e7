"""A job's `triggers`, as its file gives them."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import to_jsonable_python

from matins.definitions.documents import (
    Duration,
    PositiveDuration,
    Section,
    Text,
    one_or_more,
    short_for,
)
from matins.definitions.templates import FIRING_NAMES, expression_using
from matins.definitions.timing.calendars import Calendar
from matins.definitions.timing.clocks import (
    Clock,
    Cron,
    Every,
    Once,
    OnWorkingDays,
    in_zone,
    parse_time,
)
from matins.definitions.timing.dialects import Dialect, read_cron
from matins.durations import format_duration
from matins.errors import MatinsError

_CLOCKS = ("cron", "every", "at")
_SOURCES = ("webhook", "queue", "file", "table", "job")
ONLY_WITH = {"dialect": ("cron",), "days": ("cron", "every")}
ONLY_WITH |= dict.fromkeys(("jitter", "grace", "input"), _CLOCKS)


def _check_variable(name: str) -> str:
    # The message leaves the value out: it may be the secret itself.
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("expected the name of an environment variable, in capitals, with no ${}")
    return name


def read_variable(name: str) -> str:
    """Stripped, because a secret read from a file often ends in a newline."""
    if not (value := os.environ.get(name, "").strip()):
        raise MatinsError(f"the environment variable {name} is not set; set it for this process")
    return value


def _as_cursor(value: Any) -> Any:
    if str(value).strip().lower() in ("now", "now()", "today", "tomorrow", "yesterday", "latest"):
        raise ValueError(f"{value!r} would move with every poll; give a fixed time or number")
    return str(value) if isinstance(value, date) else value


Variable = Annotated[str, AfterValidator(_check_variable)]
Moment = Annotated[
    datetime,
    PlainValidator(parse_time, json_schema_input_type=str),
    PlainSerializer(datetime.isoformat),
]
Format = Literal["json", "debezium"]
Ending = Literal["acted", "no-op", "blocked", "failed"]


class Source(Section):
    """Where events come from. Its `str` says so in words."""

    @property
    def identity(self) -> str:
        """What stays the same while its other settings are edited."""
        raise NotImplementedError


class Polled(Source):
    """One that beat has to go and look at."""

    every: PositiveDuration


class Webhook(Source):
    scheme: Literal["standard", "github", "token"] = "standard"
    secret_env: Variable | None = None
    unsigned: bool = False

    @model_validator(mode="after")
    def _signed_or_says_not(self) -> Self:
        if self.unsigned == bool(self.secret_env):
            raise ValueError(
                "give either `secret_env`, or `unsigned: true` to let anyone who can reach the "
                "console fire the job"
            )
        return self

    @property
    def identity(self) -> str:
        return f"webhook {self.scheme} {self.secret_env or 'unsigned'}"

    def __str__(self) -> str:
        return f"On a {self.scheme} webhook" + ", unsigned" * self.unsigned


class WebhookTrigger(Webhook):
    format: Format = "json"

    def __str__(self) -> str:
        return super().__str__() + _in_words(self.format)


def _in_words(format: Format) -> str:
    return ", as changes from Debezium" if format == "debezium" else ""


class Queue(Polled):
    name: Text = Field(max_length=200)
    format: Format = "json"
    url_env: Variable | None = None
    every: PositiveDuration = timedelta(milliseconds=250)

    @property
    def identity(self) -> str:
        return f"queue {self.name}" + (f" at {self.url_env}" if self.url_env else "")

    def __str__(self) -> str:
        return f"On each message in the {self.identity}{_in_words(self.format)}"


class File(Polled):
    path: Text = Field(max_length=500)
    settle: Duration = timedelta(seconds=10)
    every: PositiveDuration = timedelta(seconds=5)

    @property
    def identity(self) -> str:
        return f"file {self.path}"

    def __str__(self) -> str:
        return f"On each new or changed {self.identity}"


class Table(Polled):
    name: Text = Field(default="rows", max_length=100)
    url_env: Variable
    query: Text
    cursor: Text
    id: Text = "id"
    start: Annotated[int | float | Text, BeforeValidator(_as_cursor)]
    look_back: Duration = timedelta(minutes=1)
    every: PositiveDuration = timedelta(seconds=10)

    @model_validator(mode="before")
    @classmethod
    def _says_where_to_start(cls, data: Any) -> Any:
        # No default is safe: one would miss rows, and the other could fire for a million.
        if isinstance(data, dict) and data.get("start") is None:
            raise ValueError("give `start`: the first cursor value to fire for, or `beginning`")
        return data

    @property
    def identity(self) -> str:
        return f"table {self.name}"

    def __str__(self) -> str:
        return f"On each new row of a query on {self.url_env}, in the order of {self.cursor}"


class Upstream(Source):
    name: Text
    step: Text | None = None
    verdict: Annotated[list[Ending], one_or_more(Ending)] = Field(
        default=["acted", "no-op"], min_length=1
    )

    @property
    def identity(self) -> str:
        return f"job {self.name}" + (f" step {self.step}" if self.step else "")

    def __str__(self) -> str:
        return f"When the {self.identity} ends {' or '.join(self.verdict)}"


@dataclass(frozen=True)
class Schedule:
    """A clock trigger with its defaults worked out."""

    name: str
    clock: Clock
    offset: timedelta
    grace: timedelta
    condition: str | None
    input: Any = None
    variant: str = ""  # Tells its runs from those of a clock with another input.

    def first_slot(self, now: datetime) -> datetime | None:
        """A one-shot that is applied a little late still fires."""
        return self.clock.next(now - self.grace if isinstance(self.clock, Once) else now)


class Trigger(Section):
    dialect: Dialect | None = None
    cron: str | None = None
    every: PositiveDuration | None = None
    at: Moment | None = None
    jitter: Duration | None = None
    grace: PositiveDuration | None = None
    days: Literal["all", "working"] = "all"
    input: Annotated[Any, AfterValidator(to_jsonable_python)] = None

    webhook: WebhookTrigger | None = None
    queue: Annotated[Queue, short_for("name", Queue)] | None = None
    file: Annotated[File, short_for("path", File)] | None = None
    table: Table | None = None
    job: Annotated[Upstream, short_for("name", Upstream)] | None = None

    condition: Annotated[str, expression_using(FIRING_NAMES)] | None = Field(
        default=None, alias="if"
    )

    @field_validator("cron")
    @classmethod
    def _readable(cls, expression: str, info: ValidationInfo) -> str:
        if "dialect" in info.data:
            read_cron(expression, info.data["dialect"])
        return " ".join(expression.split())

    @model_validator(mode="before")
    @classmethod
    def _bare_webhook(cls, data: Any) -> Any:
        blank = isinstance(data, dict) and data.get("webhook", {}) is None
        return data | {"webhook": {}} if blank else data

    @model_validator(mode="before")
    @classmethod
    def _format_beside_its_source(cls, data: Any) -> Any:
        """So that it also goes with `queue: NAME`."""
        kinds = {"queue", "webhook"} & {*data} if isinstance(data, dict) else ()
        if len(kinds) != 1 or "format" not in data:
            return data
        (kind,), rest = kinds, {key: value for key, value in data.items() if key != "format"}
        source = {"name": data[kind]} if isinstance(data[kind], str) else data[kind] or {}
        return (
            rest | {kind: source | {"format": data["format"]}} if isinstance(source, dict) else data
        )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = [kind for kind in (*_CLOCKS, *_SOURCES) if getattr(self, kind) is not None]
        if len(kinds) > 1 and kinds[-1] in ("queue", "file", "table") and kinds[0] == "every":
            raise ValueError(f"to set how often it is polled, put `every` inside `{kinds[-1]}`")
        if len(kinds) != 1:
            raise ValueError(f"give each trigger one of {', '.join((*_CLOCKS, *_SOURCES))}")
        for key, allowed in ONLY_WITH.items():
            if key in self.model_fields_set and kinds[0] not in allowed:
                raise ValueError(f"`{key}` does not go with `{kinds[0]}`")
        return self

    @property
    def source(self) -> Source | None:
        """None for a clock."""
        return self.webhook or self.queue or self.file or self.table or self.job

    @property
    def format(self) -> Format:
        return source.format if (source := self.webhook or self.queue) else "json"

    def schedule(
        self, job: str, zone: ZoneInfo, calendar: Calendar, *, among_inputs: bool = False
    ) -> Schedule:
        """`among_inputs` is for a job whose clocks do not all have the same input."""
        clock: Clock
        if self.every:
            name, clock = f"every {format_duration(self.every)}", Every(self.every)
        elif self.at:
            clock = Once(in_zone(self.at, zone), zone)
            name = f"at {clock.slot.isoformat()}"
        else:
            name = " ".join(filter(None, (self.cron, str(zone), self.dialect)))
            clock = Cron(read_cron(str(self.cron), self.dialect), zone)
        if self.days == "working":
            name, clock = f"{name} on working days", OnWorkingDays(clock, calendar, zone)
        jitter = self.jitter
        if jitter is None:
            jitter = timedelta() if self.at else min(clock.period / 10, timedelta(seconds=60))
        # The same fraction on every beat and every day, so a job's start time is predictable.
        fraction = int.from_bytes(hashlib.sha256(job.encode()).digest()[:4]) / 2**32
        grace = self.grace or min(clock.period, timedelta(hours=1))
        variant = ""
        if among_inputs and self.input is not None:
            digest = hashlib.sha256(json.dumps(self.input, sort_keys=True).encode()).hexdigest()
            variant = f" with input {digest[:8]}"
        offset = jitter * fraction
        return Schedule(name + variant, clock, offset, grace, self.condition, self.input, variant)
