"""A job file."""

from datetime import date, timedelta
from functools import cached_property
from itertools import islice
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from matins.definitions.config import Money
from matins.definitions.documents import (
    Faults,
    PositiveDuration,
    Section,
    Text,
    one_or_more,
    short_for,
)
from matins.definitions.fields import END_NAMES, LOCK_NAMES, RUN_NAMES, Data
from matins.definitions.graph import Graph, graph_faults, templates_in, unknown_step
from matins.definitions.lanes import LaneName
from matins.definitions.reporting import FindingRule, Notify
from matins.definitions.steps import Agent, SkillName, StepSpec
from matins.definitions.templates import (
    FIRING_NAMES,
    check_template,
    keys_used,
    using,
)
from matins.definitions.timing.calendars import Calendar, DateRule
from matins.definitions.timing.zones import check_zone
from matins.definitions.triggers import Schedule, Trigger, Variable
from matins.definitions.yaml_tree import Location

Missed = Literal["skip", "once", "each"]

# `agent:` is short for a graph of one step, and this is its id.
SOLE_STEP = "agent"

_MOST_FAULTS = 100


def _include_calendar(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str):
        return value
    return info.context.calendar(value.strip()) if info.context else {"country": value}


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


class Limits(Section):
    turns: int = Field(default=20, ge=1)
    tokens: int = Field(default=200_000, ge=1)
    cost: Money | None = None
    writes: int = Field(default=10, ge=0)
    time: PositiveDuration = timedelta(minutes=15)
    attempts: int = Field(default=5, ge=1, le=1000)
    daily_tokens: int = Field(default=5_000_000, ge=1)
    daily_cost: Money | None = None


class Memory(Section):
    initial: Data = Field(default={})
    save: Annotated[Data, using(END_NAMES)] = Field(default={})
    expires: PositiveDuration | None = None


# A `write_back` skill gets whichever of these it has a parameter for.
WRITE_BACK_FACTS = ("job", "run", "key", "step", "lap", "state", "summary", "duration")


class WriteBack(Section):
    skill: SkillName
    arguments: Annotated[Data, using(LOCK_NAMES)] = Field(default={}, alias="with")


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
    lock: Annotated[Text, using(LOCK_NAMES)] | None = None
    overlap: Literal["skip", "queue"] = "skip"
    missed: Missed = "skip"
    lane: LaneName = "default"
    priority: int = Field(default=0, ge=-100, le=100)
    deadline: PositiveDuration | None = None
    agent: Agent | None = None
    steps: list[StepSpec] = Field(default=[])
    secrets: Annotated[list[Variable], one_or_more(Variable)] | None = None
    read_only: Annotated[list[SkillName], one_or_more(SkillName)] = Field(default=[])
    write_back: Annotated[WriteBack, short_for("skill", WriteBack)] | None = None
    findings: Annotated[
        list[FindingRule],
        BeforeValidator(_as_list, json_schema_input_type=str | FindingRule | list[FindingRule]),
    ] = Field(default=[])
    limits: Limits = Limits()
    notify: Notify = Notify()
    memory: Memory = Memory()

    @model_validator(mode="before")
    @classmethod
    def _bare_secrets(cls, data: Any) -> Any:
        """Whoever has deleted the last name did not mean to grant every credential."""
        blank = isinstance(data, dict) and data.get("secrets", []) is None
        return data | {"secrets": []} if blank else data

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if bool(self.agent) == bool(self.steps):
            raise ValueError("give the job either `agent` or `steps`")
        if self.write_back and self.agent:
            raise ValueError("`write_back` reports on `steps`, so make the agent a step")
        return self

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.steps or [StepSpec(id=SOLE_STEP, agent=self.agent)])

    def placed_steps(self) -> list[tuple[Location, StepSpec]]:
        """Each with where it is in the file."""
        steps = enumerate(self.graph.steps.values())
        return [(("steps", index) if self.steps else (), step) for index, step in steps]

    @property
    def models(self) -> set[str]:
        return {name for step in self.graph.steps.values() for name in step.models}

    @property
    def has_agents(self) -> bool:
        return any(step.agent for step in self.graph.steps.values())

    @property
    def functions(self) -> list[str]:
        return [step.function for step in self.graph.steps.values() if step.function]

    @property
    def secret_variables(self) -> set[str]:
        """All that it names as holding a secret, whether for its skills or for its triggers."""
        hooks = [step.external.callback for step in self.steps if step.external]
        hooks += [trigger.webhook for trigger in self.triggers]
        servers = [trigger.queue or trigger.table for trigger in self.triggers]
        names = [hook.secret_env for hook in hooks if hook] + [s.url_env for s in servers if s]
        return {*filter(None, names), *(self.secrets or ())}

    def faults(self) -> Faults:
        """What is wrong with how its parts refer to each other."""
        yield from islice(graph_faults(self.steps), _MOST_FAULTS)
        data = self.model_dump(
            mode="json", exclude_unset=True, include={"memory", "notify", "agent"}
        )
        data.get("memory", {}).pop("initial", None)
        rules = ((("findings", n), t) for n, r in enumerate(self.findings) for t in r.templates)
        for at, template in (*templates_in(data), *rules):
            for id in sorted(keys_used(template, "steps") - self.graph.steps.keys()):
                yield at, unknown_step(id, self.graph)
            try:
                check_template(template if at[0] == "agent" else "", RUN_NAMES)
            except ValueError as error:
                yield at, f"{'.'.join(map(str, at))}: {error}"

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
