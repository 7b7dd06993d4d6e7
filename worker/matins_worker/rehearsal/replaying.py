"""Plays the world from a past run's record. What is not there is a divergence."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from matins.runs.outcome import Outcome
from matins.store.execution.steps import NewStep, Step
from matins.store.workflow.questions import NewQuestion, Question
from matins.workspace.catalogue import SkillSpec
from matins_worker.attempt import Attempt, Stop
from matins_worker.rehearsal.cases import Case
from matins_worker.rehearsal.records import Place, Record, without_callback
from matins_worker.rehearsal.understudies import DIVERGED, Understudy, prepare, stop
from matins_worker.skills.protocol import Reply


class Replay(Understudy):
    def __init__(self, case: Case, past: Record) -> None:
        super().__init__(case)
        self._past = past
        self._reads: dict[str, list[tuple[Any, Place, Step]]] = {}
        self._used: set[int] = set()  # The `id` of each step and question that has been played.
        self._started_at: dict[Place, Place] = {}
        self._answers: dict[tuple[str, str], Question] = {}

    def outside_result(
        self, attempt: Attempt, position: str, look: Any, ends: Callable[[Any], bool]
    ) -> Any:
        here = Place.of(position, attempt.item)
        there = self._started_at.get(here)
        if there in self._past.expired:
            raise Stop(Outcome.blocked("expired", "The outside work never ended, as before."))
        endings = [s for place, s in self._past.calls if (place, s.kind) == (there, "external")]
        if not endings:
            _wait_in_vain(f"How the outside work of {here.scope} ends was never recorded.")
        if endings[0].arguments != look or not ends(endings[0].result):
            stop(DIVERGED, f"What {here.scope} now waits for was never recorded.")
        return endings[0].result

    def answer(self, attempt: Attempt, position: str, new: NewQuestion) -> Question:
        """Leave to make a call covers that very call. Any other question is known by its step."""

        def what(question: NewQuestion, at: str) -> object:
            exact = (question.message, question.details) if "." in at else None
            return question.step, bool(question.wants), exact

        if (attempt.run.id, position) not in self._answers:
            unused = (q for q in self._past.questions if id(q) not in self._used)
            given = next((q for q in unused if what(q, q.position) == what(new, position)), None)
            if given is None or given.state == "withdrawn":
                _wait_in_vain(f"Nobody has answered this before: {new.message}")
            self._used.add(id(given))
            self._answers[attempt.run.id, position] = given
        return self._answers[attempt.run.id, position]

    def _read(self, attempt: Attempt, position: str, skill: SkillSpec, step: NewStep) -> NewStep:
        """A call that was made several times gets its results in order, and then the last again."""
        if isinstance(wanted := _in_full(attempt, skill, step.arguments), Reply):
            return replace(step, status="error", error=wanted.message)
        if skill.name not in self._reads:
            reads = (c for c in self._past.calls if (c[1].kind, c[1].name) == ("read", skill.name))
            self._reads[skill.name] = [
                (_in_full(attempt, skill, s.arguments), p, s) for p, s in reads
            ]
        here = Place.of(position, attempt.item)
        if not (same := [(p, s) for given, p, s in self._reads[skill.name] if given == wanted]):
            stop(DIVERGED, f"{skill.name} was never read with {step.arguments}.")
        nearest = [s for place, s in same if place == here] or [s for _, s in same]
        made = next((s for s in nearest if id(s) not in self._used), nearest[-1])
        self._used.add(id(made))
        return replace(step, status=made.status, result=made.result, error=made.error)

    def _write(self, attempt: Attempt, position: str, step: NewStep) -> NewStep:
        """It gets the result of the first of the most similar writes on record."""
        here = Place.of(position, attempt.item)
        arguments = without_callback(step.arguments, attempt.run.id, position)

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
        return replace(step, result=made.result)


def _in_full(attempt: Attempt, skill: SkillSpec, arguments: dict[str, Any]) -> Any:
    """With their defaults filled in, or else the reply that refuses them."""
    if skill.file is None:
        return arguments
    reply = prepare(attempt, skill, arguments)
    return reply.value["arguments"] if reply.succeeded else reply


def _wait_in_vain(why: str) -> NoReturn:
    """Another step's failure may call this one off, as it did then. If not, it has diverged."""
    raise Stop(Outcome.waiting("approval", why))
