"""An agent function's calls to skills and to `ctx.step`: each is given back, or made."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from matins.db.execution.steps import NewStep, Step
from matins.definitions.catalogue import BareSkill
from matins.definitions.steps import Agent
from matins.outcome import Outcome
from matins.payloads import check_payload, format_bytes
from matins.redaction import MASK, redact, redact_data
from matins_worker.agent.toolbox import Toolbox
from matins_worker.claim import Stop
from matins_worker.function.history import History
from matins_worker.model.replies import size_of
from matins_worker.workflow.context import StepContext

Answer = dict[str, Any]

# The worker keeps every step of the run in its memory.
MOST_CALLS, MOST_BYTES = 1000, 64 * 2**20
_NAME_CHARS = 100
NOT_LISTED = "the job does not list it"


@dataclass(frozen=True)
class Accepted:
    name: str
    make: Callable[[], Answer]
    in_turn: bool = False  # It runs after all earlier such calls, and beside none of them.
    is_new_write: bool = False
    # It goes before other new writes, which may have to wait for a person in their turn.
    was_asked: bool = False


class SkillCalls:
    """Call its methods in the order that the calls come."""

    def __init__(self, ctx: StepContext, agent: Agent, history: History) -> None:
        self._ctx = ctx
        self._agent = agent
        self._history = history
        self._toolbox = Toolbox(ctx, agent)
        self._count = 0
        self._sizes: list[int] = []  # Any thread may add to it.

    def accept(
        self, name: str, given: dict[str, Any], asked_for: Sequence[str], *, bare: bool
    ) -> Accepted:
        """`asked_for` are the tools that the model's latest reply named."""
        self._count_one()
        self._count_bytes(given)
        name, toolbox = _kept(name), self._toolbox
        arguments = redact_data(given | toolbox.pins.get(name, {}))
        earlier = self._history.position_of("skill", name, arguments)
        position = earlier or self._history.new_position("skill", name, arguments)
        reads = [n for n in asked_for if self._kind_of(n) == "read"] if name in asked_for else []
        beside = [NewStep(kind="read", name=read) for read in reads]
        call = partial(self._call, position, name, arguments, beside, bare)
        unmade = not (self._ctx.journal.get(position) or position in self._ctx.journal.intents)
        changes = self._kind_of(name) == "write" or name in toolbox.gated
        return Accepted(
            name,
            partial(self._answer, position, call),
            in_turn=toolbox.sequence_of(position, name) != position,
            is_new_write=changes and unmade,
            was_asked=bool(earlier),
        )

    def recall(self, name: str) -> Accepted:
        """An empty answer has the function work the value out, and `record` it."""
        self._count_one()
        name, ctx, history = _kept(name), self._ctx, self._history
        if (position := history.position_of("value", name)) and (step := ctx.journal.get(position)):
            return Accepted(name, partial(self._value, position, step))
        past = ctx.tools.past_value(ctx.position(0), name)
        return self._keep(past) if past else Accepted(name, lambda: {})

    def record(self, name: str, given: dict[str, Any]) -> Accepted:
        name, value, kind = _kept(name), redact_data(given["value"]), given["type"]
        step = NewStep(kind="value", name=name, arguments=kind and {"type": kind}, result=value)
        return self._keep(step)

    def _keep(self, value: NewStep) -> Accepted:
        position = self._history.new_position("value", value.name)
        return Accepted(value.name, partial(self._value, position, value))

    def evidence(self) -> list[Step]:
        return [
            step for step in self._ctx.journal.evidence(self._ctx.scope) if step.kind != "value"
        ]

    def _count_one(self) -> None:
        self._count += 1
        if self._count > MOST_CALLS:
            _stop_at(f"{MOST_CALLS:,} calls")

    def _count_bytes(self, data: Any) -> None:
        self._sizes.append(size_of(data))
        if sum(self._sizes) > MOST_BYTES:
            _stop_at(f"{format_bytes(MOST_BYTES)} in the arguments and results of calls")

    def _kind_of(self, name: str) -> str | None:
        return skill.kind if (skill := self._toolbox.skills.get(name)) else None

    def _call(
        self, position: str, name: str, arguments: dict[str, Any], beside: list[NewStep], bare: bool
    ) -> NewStep:
        refusal = NewStep(kind="call", name=name, status="error", arguments=arguments)
        if why := self._fault(position, name, arguments):
            return replace(refusal, arguments=None, error=f"{name} was not called: {why}.")
        evidence = self.evidence() if self._kind_of(name) == "write" else []
        skill = self._toolbox.skills[name]
        skill = BareSkill(**vars(skill)) if bare else skill
        step = self._toolbox.call(position, skill, arguments, evidence, beside)
        return replace(refusal, error=step) if isinstance(step, str) else step

    def _fault(self, position: str, name: str, arguments: dict[str, Any]) -> str | None:
        if not self._toolbox.has(position, name):
            return f"{NOT_LISTED}. Add it to the `skills` of {self._agent.function}"
        if MASK in str(arguments):
            return "its arguments hold a secret. Have the skill read that from its environment"
        settings = self._ctx.settings
        try:
            check_payload(
                arguments, max_bytes=settings.max_input_bytes, max_depth=settings.max_depth
            )
        except ValueError as error:
            return f"its arguments are refused: {error}"
        return None

    def _answer(self, position: str, perform: Callable[[], NewStep]) -> Answer:
        step = self._recorded(position, perform)
        if step.status == "error":
            return {"error": step.error}
        return {"value": step.result, "status": step.status}

    def _value(self, position: str, new: NewStep) -> Answer:
        step = self._recorded(position, lambda: new)
        return {"value": step.result, "type": (step.arguments or {}).get("type")}

    def _recorded(self, position: str, perform: Callable[[], NewStep]) -> Step:
        journal = self._ctx.journal
        if not (step := journal.get(position)):
            step = journal.step(position, perform)
            journal.flush()  # Nothing tells us what the function will do with it.
        self._count_bytes(step.result)
        return step


def _stop_at(limit: str) -> NoReturn:
    headline = f"Stopped at the limit of {limit} to skills and `ctx.step`."
    raise Stop(Outcome.blocked("turn_limit", headline, "Split the work with `for_each`."))


def _kept(name: str) -> str:
    return redact(str(name))[:_NAME_CHARS]
