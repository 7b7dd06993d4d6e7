"""Plays the world for one rehearsed run. No path from here leads to a write skill's body."""

import math
import uuid
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from matins.runs.outcome import Outcome
from matins.store.execution.steps import NewStep, Step
from matins.store.workflow.questions import NewQuestion, Question
from matins_worker.attempt import Attempt, Stop
from matins_worker.calls.guards import as_repeat, reserve_write
from matins_worker.model.replies import Message
from matins_worker.rehearsal.cases import Case, Record
from matins_worker.skills.protocol import Reply, SkillSpec

DIVERGED = "diverged"
SIMULATED = "simulated"


class Understudy:
    """What a replay and a dry run share: every write is simulated."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.prompts: list[list[Message]] = []
        self.asked: list[NewQuestion] = []
        self._written: dict[tuple[str, str], Any] = {}

    def call(
        self, attempt: Attempt, position: str, skill: SkillSpec, arguments: dict[str, Any]
    ) -> NewStep | None:
        if skill.file is None and skill.name != "recall":
            return None  # The other built-ins reach only the scratch schema.
        step = NewStep(kind=skill.kind, name=skill.name, arguments=arguments)
        if skill.kind != "write":
            return self._read(attempt, skill, step)
        if not (prepared := _prepare(attempt, skill, arguments)).succeeded:
            return replace(step, status="error", error=prepared.message)
        step = replace(step, arguments=prepared.value["arguments"], key=prepared.value["key"])
        if repeat := as_repeat(attempt, position, step):
            return repeat
        if step.key and (step.name, step.key) in self._written:
            return replace(step, status="duplicate", result=self._written[step.name, step.key])
        step = self._write(attempt, position, step)
        if step.status in ("ok", "unchanged"):
            attempt.atomically(lambda tx: reserve_write(tx, attempt, skill.name))
        if step.key and step.status != "error":
            self._written[step.name, step.key] = step.result
        return step

    def prompted(self, opening: list[Message]) -> None:
        if opening not in self.prompts:
            self.prompts.append(opening)

    def outside_result(self, attempt: Attempt, position: str) -> Any:
        raise NotImplementedError

    def answer(self, attempt: Attempt, position: str, new: NewQuestion) -> Question:
        raise NotImplementedError

    def _read(self, attempt: Attempt, skill: SkillSpec, step: NewStep) -> NewStep | None:
        raise NotImplementedError

    def _write(self, attempt: Attempt, position: str, step: NewStep) -> NewStep:
        raise NotImplementedError


class DryRun(Understudy):
    """Reads are live, and people are taken to say yes."""

    def __init__(self, case: Case, holder_of: Callable[[str, str], Any]) -> None:
        """`holder_of` gives the real write that has a skill's key, if one has."""
        super().__init__(case)
        self._holder_of = holder_of

    def outside_result(self, attempt: Attempt, position: str) -> NoReturn:
        _stop(SIMULATED, "A dry run ends here: what this step waits for was never started.")

    def answer(self, attempt: Attempt, position: str, new: NewQuestion) -> Question:
        self.asked += [new] * (new not in self.asked)
        if new.wants is not None:
            _stop(SIMULATED, f"A dry run ends here, where a person would answer: {new.message}")
        run = attempt.run
        return Question(
            **vars(new),
            comment=None,
            output=None,
            decided_at=None,
            id=str(uuid.uuid4()),
            run_id=run.id,
            root_id=run.root_id,
            round=run.round,
            state="approved",
            asked_at=run.created_at,
            noticed_at=run.created_at,
            decided_by="the dry run",
        )

    def _read(self, attempt: Attempt, skill: SkillSpec, step: NewStep) -> NewStep | None:
        if skill.file is None:
            return replace(step, result={"runs": [], "note": "Earlier runs were not searched."})
        return None

    def _write(self, attempt: Attempt, position: str, step: NewStep) -> NewStep:
        if step.key and (holder := self._holder_of(step.name, step.key)):
            return replace(step, status="duplicate", result=holder.result)
        return step


class Replay(Understudy):
    """Everything comes from the past run's record. What is not there is a divergence."""

    def __init__(self, case: Case, past: Record) -> None:
        super().__init__(case)
        self._past = past
        self._reads: dict[str, list[tuple[Any, Step]]] = {}
        self._times_read: defaultdict[str, int] = defaultdict(int)
        self._unmatched = sorted(
            (
                (id, s)
                for id, journal in past.journals.items()
                for s in journal
                if s.kind == "write"
            ),
            key=lambda each: each[1].finished_at,
        )
        self._endings: dict[tuple[str, str], Step] = {}
        self._unanswered = [q for q in past.questions if q.state != "withdrawn"]
        self._answers: dict[tuple[str, str], Question] = {}

    def outside_result(self, attempt: Attempt, position: str) -> Any:
        ending = self._endings.get((attempt.run.id, _scope(position)))
        if ending is None and self._past.run.reason == "expired":
            raise Stop(Outcome.blocked("expired", "The outside work never ended, as before."))
        if ending is None:
            _stop(DIVERGED, f"How the outside work of {_scope(position)} ends was never recorded.")
        return ending.result

    def answer(self, attempt: Attempt, position: str, new: NewQuestion) -> Question:
        if (attempt.run.id, position) not in self._answers:
            same = [
                q
                for q in self._unanswered
                if (q.step, bool(q.wants)) == (new.step, bool(new.wants))
            ]
            if not same:
                _stop(DIVERGED, f"Nobody was asked this before: {new.message}")
            # After `matins retry`, it is the last answer that the run ended on.
            given = max(same, key=lambda question: question.round)
            self._unanswered.remove(given)
            self._answers[attempt.run.id, position] = given
        return self._answers[attempt.run.id, position]

    def _read(self, attempt: Attempt, skill: SkillSpec, step: NewStep) -> NewStep:
        """A call that was made several times gets its results in order, and then the last again."""
        wanted = _in_full(attempt, skill, step.arguments)
        if skill.name not in self._reads:
            reads = (s for s in self._past.steps if (s.kind, s.name) == ("read", skill.name))
            self._reads[skill.name] = [(_in_full(attempt, skill, s.arguments), s) for s in reads]
        if isinstance(wanted, Reply):
            return replace(step, status="error", error=wanted.message)
        if not (same := [made for given, made in self._reads[skill.name] if given == wanted]):
            _stop(DIVERGED, f"{skill.name} was never read with {step.arguments}.")
        # Errors that a retry got past are not part of what the run saw in the end.
        same = [s for s in same if s.status != "error" or s.attempt == same[-1].attempt]
        call = f"{same[0].name} {same[0].position} {same[0].finished_at}"
        made = same[min(self._times_read[call], len(same) - 1)]
        self._times_read[call] += 1
        return replace(step, status=made.status, result=made.result, error=made.error)

    def _write(self, attempt: Attempt, position: str, step: NewStep) -> NewStep:
        """It gets the result of the most similar write on record."""

        def likeness(each: tuple[str, Step]) -> tuple[bool, bool, bool]:
            made = each[1]
            return made.key == step.key, made.arguments == step.arguments, made.status != "error"

        if not (named := [each for each in self._unmatched if each[1].name == step.name]):
            return step
        self._unmatched.remove(best := max(named, key=likeness))
        run_id, made = best
        for later in self._past.journals[run_id]:
            if later.kind == "external" and _scope(later.position) == _scope(made.position):
                self._endings[attempt.run.id, _scope(position)] = later
        same_key, same_arguments, _ = likeness(best)
        if same_arguments or (step.key and same_key and made.status == "duplicate"):
            return replace(step, status=made.status, result=made.result, error=made.error)
        return replace(step, result=made.result)


def _prepare(attempt: Attempt, skill: SkillSpec, arguments: dict[str, Any]) -> Reply:
    with attempt.worker.library.host_for(skill, attempt.allow(math.inf)) as host:
        return host.prepare(skill, arguments, attempt.allow(skill.timeout))


def _in_full(attempt: Attempt, skill: SkillSpec, arguments: dict[str, Any]) -> Any:
    """With their defaults filled in, or else the reply that refuses them."""
    if skill.file is None:
        return arguments
    reply = _prepare(attempt, skill, arguments)
    return reply.value["arguments"] if reply.succeeded else reply


def _scope(position: str) -> str:
    return position.partition("/")[0]


def _stop(reason: str, headline: str) -> NoReturn:
    raise Stop(replace(Outcome.blocked(reason, headline), fatal=True))
