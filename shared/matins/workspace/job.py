"""A job file."""

from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator
from pydantic_core import to_jsonable_python

from matins.timing.calendars import Calendar, DateRule
from matins.timing.clocks import check_zone
from matins.workspace.config import Money, Routes
from matins.workspace.documents import PositiveDuration, Section, Text
from matins.workspace.schemas import check_schema
from matins.workspace.templates import FIRING_NAMES, using
from matins.workspace.triggers import Schedule, Trigger

Missed = Literal["skip", "once", "each"]
Lane = Literal["realtime", "default", "batch"]
LANES: tuple[str, ...] = get_args(Lane)
TRIGGER_QUEUE = "triggers"

_LOCK_NAMES = (*FIRING_NAMES, "key")
_RUN_NAMES = (*_LOCK_NAMES, "window", "memory")
_STEP_NAMES = (*_RUN_NAMES, "steps")
_END_NAMES = (*_STEP_NAMES, "results", "keys", "verdict", "headline", "details", "output")
_MESSAGE_NAMES = (
    *("job", "owner", "run", "key", "trace_id", "event", "verdict", "reason", "recovered"),
    *("outcome", "headline", "details"),
)


def _include_calendar(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str):
        return value
    return info.context.calendar(value.strip()) if info.context else {"country": value}


def _as_json(value: Any) -> Any:
    """YAML has dates, which would otherwise change type on their way through the database."""
    return to_jsonable_python(value)


Template = Annotated[Text, using(_RUN_NAMES)]
Data = Annotated[dict[str, Any], AfterValidator(_as_json)]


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
    pin: dict[str, Annotated[Data, using(_RUN_NAMES)]] = Field(default={})


class SkillStep(Section):
    id: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    skill: str = Field(pattern=r"^[A-Za-z0-9_-]+$")
    arguments: Annotated[Data, using(_STEP_NAMES)] = Field(default={}, alias="with")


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
    fingerprint: Annotated[Text, using(_END_NAMES)] | None = None
    template: Annotated[Text, using(_MESSAGE_NAMES)] | None = None


class Memory(Section):
    initial: Data = Field(default={})
    save: Annotated[Data, using(_END_NAMES)] = Field(default={})
    expires: PositiveDuration | None = None


class Job(Section):
    owner: Text
    review_by: date | None = None
    timezone: Annotated[str, AfterValidator(check_zone)] = "UTC"
    calendar: Annotated[
        Calendar, BeforeValidator(_include_calendar, json_schema_input_type=str | Calendar)
    ] = Calendar()
    business_date: DateRule = "same_day"
    triggers: list[Trigger] = Field(default=[])
    key: Annotated[Text, using(FIRING_NAMES)] | None = None
    lock: Annotated[Text, using(_LOCK_NAMES)] | None = None
    overlap: Literal["skip", "queue"] = "skip"
    missed: Missed = "skip"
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
        clocks = (trigger for trigger in self.triggers if not trigger.source)
        return [trigger.schedule(job_name, self.zone, self.calendar) for trigger in clocks]

    def trigger_named(self, identity: str) -> Trigger | None:
        """The trigger whose source of events this is."""
        return next((t for t in self.triggers if t.source and t.source.identity == identity), None)

    def triggers_in_words(self) -> list[str]:
        return [
            f"{trigger.source or trigger.schedule('', self.zone, self.calendar).clock}"
            + (f", if {trigger.condition}" if trigger.condition else "")
            for trigger in self.triggers
        ]
