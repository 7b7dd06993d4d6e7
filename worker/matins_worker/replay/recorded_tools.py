"""A replay's Tools. They play a past run's record, and what is not there is a divergence."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from matins.db.execution.steps import NewStep, Step
from matins.db.workflow.questions import NewQuestion, Question
from matins.db.workflow.stages import Stage
from matins.definitions.catalogue import SkillSpec
from matins.definitions.steps import OnlyNew
from matins.outcome import DIVERGED, Outcome
from matins_worker.claim import Stop
from matins_worker.model.gateway import Gateway
from matins_worker.replay.records import Place, Record, without_callback
from matins_worker.replay.simulated_tools import SimulatedTools, Simulation, stop
from matins_worker.skills.protocol import Reply
from matins_worker.tools import new_items
from matins_worker.tools.calling import SkillCaller
from matins_worker.tools.interface import OutsideWork


@dataclass
class Replay(Simulation):
    past: Record
    reads: dict[str, list[tuple[Any, Place, Step]]] = field(default_factory=dict)
    used: set[int] = field(default_factory=set)  # The `id` of each step and question played.
    started_at: dict[Place, Place] = field(default_factory=dict)
    answers: dict[tuple[str, str], Question] = field(default_factory=dict)

    def tools(self, skills: SkillCaller, models: Gateway) -> "RecordedTools":
        return RecordedTools(self, skills, models)


class RecordedTools(SimulatedTools):
    def __init__(self, replay: Replay, skills: SkillCaller, models: Gateway) -> None:
        super().__init__(replay, skills, models)
        self._past, self._reads, self._used = replay.past, replay.reads, replay.used
        self._started_at, self._answers = replay.started_at, replay.answers
        self._item = self._claim.child.item.number if self._claim.child else 0

    def sequence_of(self, position: str, skill: SkillSpec) -> None:
        """One at a time, so that the same record always plays out the same way."""

    def outside_result(self, position: str, work: OutsideWork, stage: Stage | None) -> Any:
        here = Place.of(position, self._item)
        there = self._started_at.get(here)
        if there in self._past.expired:
            raise Stop(Outcome.blocked("expired", "The outside work never ended, as before."))
        endings = [s for place, s in self._past.calls if (place, s.kind) == (there, "external")]
        if not endings:
            _wait_in_vain(f"How the outside work of {here.scope} ends was never recorded.")
        if endings[0].arguments != work.look or (
            work.poll and not work.poll.has_ended(endings[0].result)
        ):
            stop(DIVERGED, f"What {here.scope} now waits for was never recorded.")
        return endings[0].result

    def ask_person(self, position: str, question: NewQuestion, stage: Stage | None) -> Question:
        """An approval of a call applies only to the same arguments. Others go by their step."""

        def what(asked: NewQuestion, at: str) -> object:
            exact = (asked.message, asked.details) if "." in at else None
            return asked.step, bool(asked.wants), exact

        if (self._claim.run.id, position) not in self._answers:
            unused = (q for q in self._past.questions if id(q) not in self._used)
            given = next(
                (q for q in unused if what(q, q.position) == what(question, position)), None
            )
            if given is None or given.state == "withdrawn":
                _wait_in_vain(f"Nobody has answered this before: {question.message}")
            self._used.add(id(given))
            self._answers[self._claim.run.id, position] = given
        return self._answers[self._claim.run.id, position]

    def only_new(
        self, position: str, spec: OnlyNew, items: Sequence[Any], ids: Sequence[Any]
    ) -> NewStep:
        """What was new then."""
        here = (Place.of(position, self._item), new_items.STEP_NAME)
        if not (then := next((s for at, s in self._past.calls if (at, s.name) == here), None)):
            stop(DIVERGED, f"Which items were new to {here[0].scope} was never recorded.")
        return NewStep(kind="read", name=then.name, arguments=then.arguments, result=then.result)

    def past_value(self, position: str, name: str) -> NewStep | None:
        here = (Place.of(position, self._item), "value", name)
        unused = (c for c in self._past.calls if id(c[1]) not in self._used)
        if not (then := next((s for at, s in unused if (at, s.kind, s.name) == here), None)):
            return None
        self._used.add(id(then))
        return NewStep(kind="value", name=name, arguments=then.arguments, result=then.result)

    def _read(self, position: str, skill: SkillSpec, step: NewStep) -> NewStep:
        """A call that was made several times gets its results in order, and then the last again."""
        if isinstance(wanted := self._in_full(skill, step.arguments), Reply):
            return replace(step, status="error", error=wanted.message)
        if skill.name not in self._reads:
            reads = (c for c in self._past.calls if (c[1].kind, c[1].name) == ("read", skill.name))
            self._reads[skill.name] = [(self._in_full(skill, s.arguments), p, s) for p, s in reads]
        here = Place.of(position, self._item)
        if not (same := [(p, s) for given, p, s in self._reads[skill.name] if given == wanted]):
            stop(DIVERGED, f"{skill.name} was never read with {step.arguments}.")
        nearest = [s for place, s in same if place == here] or [s for _, s in same]
        made = next((s for s in nearest if id(s) not in self._used), nearest[-1])
        self._used.add(id(made))
        return replace(step, status=made.status, result=made.result, error=made.error)

    def _write(self, position: str, step: NewStep) -> NewStep:
        """It gets the result of the first of the most similar writes on record."""
        here = Place.of(position, self._item)
        arguments = without_callback(step.arguments, self._claim.run.id, position)

        def likeness(call: tuple[Place, Step]) -> tuple[bool, bool, bool]:
            return call[1].key == step.key, call[1].arguments == arguments, call[0] == here

        named = (c for c in self._past.calls if (c[1].kind, c[1].name) == ("write", step.name))
        if not (
            best := max(
                (c for c in named if id(c[1]) not in self._used), key=likeness, default=None
            )
        ):
            return step
        self._started_at[here], made = best
        self._used.add(id(made))
        same_key, same_arguments, _ = likeness(best)
        if bool(step.key) and same_key if made.status == "duplicate" else same_arguments:
            return replace(step, status=made.status, result=made.result, error=made.error)
        return replace(step, result=None if made.failed_partway else made.result)

    def _in_full(self, skill: SkillSpec, arguments: dict[str, Any]) -> Any:
        """With their defaults filled in, or else the reply that refuses them."""
        if skill.file is None:
            return arguments
        with self._skills.host_for(skill) as host:
            reply = host.prepare(skill, arguments, self._claim.allow(skill.timeout))
        return reply.value["arguments"] if reply.succeeded else reply


def _wait_in_vain(why: str) -> NoReturn:
    """Another step's failure may call this one off, as it did then. If not, it has diverged."""
    raise Stop(Outcome.waiting("approval", why))
