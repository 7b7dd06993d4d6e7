"""A job file."""

import json
import re
from collections.abc import Iterator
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
from matins.definitions.lanes import lane_using
from matins.definitions.reporting import FindingRule, Notify
from matins.definitions.steps import Agent, SkillName, StepSpec
from matins.definitions.templates import (
    FIRING_NAMES,
    braced,
    check_template,
    keys_used,
    using,
)
from matins.definitions.timing.calendars import Calendar, DateRule
from matins.definitions.timing.zones import check_zone
from matins.definitions.triggers import Schedule, Trigger, Variable
from matins.definitions.variables import Vars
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


def _check_tag(tag: str) -> str:
    if not re.fullmatch(r"\w[\w.:=-]{0,62}", tag):
        raise ValueError(f"{tag!r} is no tag; use at most 63 letters, digits and any of _ - . : =")
    return tag


Tag = Annotated[Text, AfterValidator(_check_tag)]
# For the editors' schema. A job is read once for each instance, with this key left out.
Instances = str | list[str | Data] | dict[str, Data | str | None]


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
    description: Annotated[Text, Field(max_length=1000)] | None = None
    tags: Annotated[list[Tag], one_or_more(str)] = Field(default=[], max_length=50)
    enabled: Annotated[bool, BeforeValidator(lambda it: it, json_schema_input_type=bool | str)] = (
        True
    )
    vars: Vars = Field(default={})
    instances: Instances | None = None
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
    overlap: Literal["skip", "queue", "replace"] = "skip"
    missed: Missed = "skip"
    lane: Annotated[str, lane_using(LOCK_NAMES)] = "default"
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

    def templates(self) -> Iterator[tuple[Location, str]]:
        """All that its runs render, each with where it is in the file."""
        parts = {"key", "lock", "lane", "agent", "write_back", "memory", "notify"}
        data = self.model_dump(mode="json", exclude_unset=True, include=parts)
        data.get("memory", {}).pop("initial", None)
        yield from templates_in(data)
        for index, step in enumerate(self.steps):
            inside = templates_in(step.model_dump(mode="json", exclude_unset=True))
            yield from ((("steps", index, *at), template) for at, template in inside)
        for index, rule in enumerate(self.findings):
            yield from ((("findings", index), template) for template in rule.templates)
        for index, trigger in enumerate(self.triggers):
            if trigger.condition:
                yield ("triggers", index, "if"), braced(trigger.condition)

    def faults(self) -> Faults:
        """What is wrong with how its parts refer to each other."""
        yield from islice(graph_faults(self.steps), _MOST_FAULTS)
        for at, template in (each for each in self.templates() if each[0][0] != "steps"):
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
        clocks = [trigger for trigger in self.triggers if not trigger.source]
        differ = any(trigger.input != clocks[0].input for trigger in clocks)
        return [t.schedule(job_name, self.zone, self.calendar, among_inputs=differ) for t in clocks]

    @property
    def live_triggers(self) -> list[Trigger]:
        return self.triggers if self.enabled else []

    def placed_lanes(self) -> Iterator[tuple[Location, str]]:
        yield ("lane",), self.lane
        yield from (((*at, "lane"), step.lane) for at, step in self.placed_steps() if step.lane)

    def trigger_named(self, identity: str) -> Trigger | None:
        """The trigger whose source of events this is."""
        return next((t for t in self.triggers if t.source and t.source.identity == identity), None)

    def triggers_in_words(self) -> list[str]:
        return [
            f"{trigger.source or trigger.schedule('', self.zone, self.calendar).clock}"
            + (f", with {json.dumps(trigger.input, ensure_ascii=False)}" if trigger.input else "")
            + (f", if {trigger.condition}" if trigger.condition else "")
            for trigger in self.triggers
        ]
