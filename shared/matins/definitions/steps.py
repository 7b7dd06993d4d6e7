"""A job's `agent` and `steps`, as its file gives them."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Literal, Self, get_args

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticKnownError

from matins.definitions.config import Money
from matins.definitions.documents import (
    Duration,
    PositiveDuration,
    Section,
    Text,
    one_or_more,
    short_for,
)
from matins.definitions.fields import (
    STEP_NAMES,
    Arguments,
    Data,
    Expression,
    Prompt,
    Schema,
    Template,
)
from matins.definitions.lanes import lane_using
from matins.definitions.templates import expression_using, using
from matins.definitions.triggers import Webhook
from matins.durations import parse_duration
from matins.item_ids import DEFAULT_EXPIRY

Kind = Literal["skill", "rule", "ask", "agent", "approval", "notify", "external", "only_new"]
KINDS: tuple[Kind, ...] = get_args(Kind)
ONLY_WITH: dict[str, tuple[str, ...]] = {
    "with": ("skill",),
    "message": ("rule",),
    "vote": ("ask",),
    "sees": ("ask", "agent", "approval"),
}

Names = Annotated[list[Text], one_or_more(str)]
SkillName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
_STARTED_NAMES = (*STEP_NAMES, "started")
_RESULT_NAMES = (*_STARTED_NAMES, "result")


class Remind(Section):
    after: PositiveDuration | None = None
    every: PositiveDuration | None = None

    @model_validator(mode="after")
    def _says_when(self) -> Self:
        if not (self.after or self.every):
            raise ValueError("give `after`, `every` or both")
        return self


class Rung(Section):
    after: Duration
    to: Names = Field(min_length=1)


class ApprovalRung(Rung):
    approvers: Names = Field(default=[])


class Ladder(Section):
    """How something that nobody has attended to is brought up again."""

    remind: Annotated[Remind, short_for("every", Remind)] | None = None
    escalate: Sequence[Rung] = Field(default=[])

    @property
    def ends(self) -> timedelta | None:
        return None


class Asking(Ladder):
    """Whom a question goes to, and what becomes of it while nobody answers."""

    to: Names | None = Field(default=None, min_length=1)
    approvers: Names | None = Field(default=None, min_length=1)
    escalate: list[ApprovalRung] = Field(default=[])
    expire: PositiveDuration = timedelta(days=7)
    on_expiry: Literal["block", "hold"] = "block"

    @property
    def ends(self) -> timedelta:
        return self.expire


class Approval(Asking):
    message: Template
    details: Template | None = None


class Gate(Asking):
    skills: Names = Field(min_length=1)


class Reuse(Section):
    lasts: PositiveDuration = Field(alias="for")
    ignore: Names = Field(default=[])


class Agent(Section):
    model_config = ConfigDict(
        json_schema_extra={"anyOf": [{"required": ["goal"]}, {"required": ["function"]}]}
    )

    function: Text | None = None
    model: Text = "default"
    role: Prompt | None = None
    goal: Prompt | None = Field(default=None, validate_default=True)
    context: Prompt | None = None
    output: Prompt | None = None
    skills: list[Text] = Field(default=[])
    requires: list[Text] = Field(default=[])
    output_schema: Schema | None = Field(default=None, alias="schema")
    pin: dict[str, Arguments] = Field(default={})
    approval: Gate | None = None
    reuse: Annotated[Reuse, short_for("for", Reuse)] | None = None

    @field_validator("goal")
    @classmethod
    def _needed_by_the_loop(cls, goal: str | None, info: ValidationInfo) -> str | None:
        if goal is None and info.data.get("function", "") is None:
            raise PydanticKnownError("missing")
        return goal

    @model_validator(mode="after")
    def _a_function_has_its_own_prompts(self) -> Self:
        for key in ("role", "context", "output") if self.function else ():
            if getattr(self, key):
                raise ValueError(f"a `function` writes its own prompts, so move `{key}` to `goal`")
        if self.function and not re.fullmatch(r"\w+", self.function):
            raise ValueError("give `function` only the function's name, with no file or module")
        if self.function and self.reuse:
            raise ValueError("remove `reuse`: Matins cannot see all that a `function` reads")
        return self

    @property
    def prompts(self) -> dict[str, str | None]:
        return {name: getattr(self, name) for name in ("role", "goal", "context", "output")}


class Ask(Section):
    model: Text = "default"
    role: Prompt | None = None
    prompt: Prompt
    output_schema: Schema | None = Field(default=None, alias="schema")


class Vote(Asking):
    field: Text
    models: list[Text] = Field(default=[])
    prompts: list[Prompt] = Field(default=[])

    @model_validator(mode="after")
    def _has_voters(self) -> Self:
        if self.models and self.prompts and len(self.models) != len(self.prompts):
            raise ValueError("with both `models` and `prompts`, give one prompt for each model")
        if len(self.models or self.prompts) < 2:
            raise ValueError("give two or more `models` or `prompts`")
        return self


class Notice(Section):
    message: Template
    details: Template | None = None
    to: Names | None = Field(default=None, min_length=1)


class Polling(Section):
    skill: SkillName
    arguments: Annotated[Data, using(_STARTED_NAMES)] = Field(default={}, alias="with")
    until: Annotated[str, expression_using(_RESULT_NAMES)]
    every: PositiveDuration = timedelta(seconds=30)


class External(Section):
    skill: SkillName
    arguments: Annotated[Data, using((*STEP_NAMES, "callback"))] = Field(default={}, alias="with")
    poll: Polling | None = None
    callback: Webhook | None = None
    succeeded: Annotated[str, expression_using(_RESULT_NAMES)] | None = None
    timeout: PositiveDuration | None = None

    @model_validator(mode="after")
    def _one_way_back(self) -> Self:
        if (self.poll is None) == (self.callback is None):
            raise ValueError("give either `poll` or `callback`")
        return self


class ForEach(Section):
    items: Expression
    concurrency: int = Field(default=10, ge=1)
    on_error: Literal["stop", "continue"] = "stop"
    id: Expression | None = None
    needs: Expression | None = None

    @model_validator(mode="after")
    def _needs_have_ids(self) -> Self:
        if self.needs and not self.id:
            raise ValueError("`needs` names other items, so also give `id`")
        return self


class OnlyNew(Section):
    items: Expression
    id: Expression = "item"
    expires: PositiveDuration = parse_duration(DEFAULT_EXPIRY)
    limit: int | None = Field(default=None, ge=1)


class OnFail(Asking):
    back_to: Text | None = None
    times: int = Field(default=1, ge=1, le=100)
    then: Literal["stop", "continue", "person"] = "stop"

    @model_validator(mode="after")
    def _uses_its_keys(self) -> Self:
        if self.then != "person" and (given := self.model_fields_set & {*Asking.model_fields}):
            raise ValueError(f"`{min(given)}` is for asking a person, so add `then: person`")
        if "times" in self.model_fields_set and not self.back_to:
            raise ValueError("`times` goes with `back_to`; to try a step again, use `retries`")
        return self


class StepLimits(Section):
    turns: int | None = Field(default=None, ge=1)
    tokens: int | None = Field(default=None, ge=1)
    cost: Money | None = None
    writes: int | None = Field(default=None, ge=0)


class StepSpec(Section):
    id: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    needs: Names | None = None
    condition: Expression | None = Field(default=None, alias="if")
    for_each: Annotated[ForEach, short_for("items", ForEach)] | None = None
    sees: Annotated[list[Expression], one_or_more(str)] | None = None
    lane: Annotated[str, lane_using(STEP_NAMES)] | None = None
    timeout: PositiveDuration | None = None
    retries: int | None = Field(default=None, ge=0, le=1000)
    limits: StepLimits = StepLimits()
    on_fail: Annotated[OnFail, short_for("then", OnFail)] = OnFail()

    skill: SkillName | None = None
    arguments: Arguments = Field(default={}, alias="with")
    rule: Expression | None = None
    message: Template | None = None
    ask: Annotated[Ask, short_for("prompt", Ask)] | None = None
    vote: Vote | None = None
    agent: Agent | None = None
    approval: Annotated[Approval, short_for("message", Approval)] | None = None
    notify: Annotated[Notice, short_for("message", Notice)] | None = None
    external: External | None = None
    only_new: Annotated[OnlyNew, short_for("items", OnlyNew)] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = [kind for kind in KINDS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError(f"give each step one of {', '.join(KINDS)}")
        given = self.model_dump(include={"arguments", "message", "vote", "sees"})
        for key, allowed in ONLY_WITH.items():
            if given[key] not in (None, {}) and self.kind not in allowed:
                raise ValueError(f"`{key}` goes with {' or '.join(allowed)}, not with {self.kind}")
        if self.function and self.sees is not None:
            raise ValueError("remove `sees`: a `function` chooses what its model is shown")
        if self.only_new and self.for_each:
            raise ValueError("`only_new` takes the whole list; put `for_each` on the next step")
        if self.approval and self.timeout:
            raise ValueError("to limit how long an approval waits, put `expire` inside it")
        if self.vote and self.ask:
            fields = (self.ask.output_schema or {}).get("properties", {})
            if self.vote.field not in fields:
                raise ValueError(f"the vote is on {self.vote.field!r}, so put it in ask.schema")
        return self

    @property
    def kind(self) -> Kind:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def function(self) -> str | None:
        return self.agent.function if self.agent else None

    @property
    def time_limit(self) -> timedelta | None:
        """On an external step, `timeout` is how long it waits instead."""
        return None if self.external else self.timeout

    @property
    def needs_own_run(self) -> bool:
        """A run is what has a lane, and what time, tries and spending are counted on."""
        limits = (self.limits.tokens, self.limits.cost, self.limits.writes)
        return any(each is not None for each in (self.lane, self.time_limit, self.retries, *limits))

    @property
    def skills(self) -> list[str]:
        """The names and globs of all that it may call."""
        if self.external:
            return [
                self.external.skill,
                *([self.external.poll.skill] if self.external.poll else []),
            ]
        return self.agent.skills if self.agent else [self.skill] if self.skill else []

    @property
    def models(self) -> list[str]:
        speaker = self.agent or self.ask
        return (self.vote.models if self.vote else []) or ([speaker.model] if speaker else [])

    @property
    def output_schema(self) -> Data | None:
        speaker = self.agent or self.ask
        return speaker.output_schema if speaker else None
