"""The Tools that reach the world."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import partial
from typing import Any

from matins.db.database import Sql, Transaction
from matins.db.execution.steps import NewStep
from matins.db.execution.writes import call_id
from matins.db.workflow import externals, questions
from matins.db.workflow.questions import NewQuestion, Question
from matins.db.workflow.stages import Stage
from matins.definitions.catalogue import SkillSpec
from matins.definitions.steps import OnlyNew, StepSpec
from matins.durations import format_duration
from matins.outcome import Outcome
from matins.runs import approvals
from matins.runs.write_back import write_back
from matins_worker.claim import Claim, Stop
from matins_worker.journal import Journal
from matins_worker.model.gateway import Gateway
from matins_worker.skills.host import Host
from matins_worker.tools.builtins import Builtins
from matins_worker.tools.calling import SkillCaller, sequence_of_read
from matins_worker.tools.interface import OutsideWork
from matins_worker.tools.writing import Writer


class LiveTools:
    def __init__(
        self, claim: Claim, journal: Journal, skills: SkillCaller, models: Gateway
    ) -> None:
        self._claim = claim
        self._journal = journal
        self._skills = skills
        self._builtins = Builtins(claim, journal, models)

    def skills_of(self, steps: Iterable[StepSpec]) -> dict[str, SkillSpec]:
        return self._skills.skills_of(steps)

    def fault_in(self, skill: SkillSpec, arguments: dict[str, Any]) -> str | None:
        return self._skills.fault_in(skill, arguments)

    def call(self, position: str, skill: SkillSpec, arguments: dict[str, Any]) -> NewStep:
        if skill.file is None:
            return self._builtins.call(position, skill, arguments)
        if not self._is_write(position, skill):
            return self._skills.read(position, skill, arguments)
        with self._skills.host_for(skill) as host:
            return Writer(self._skills, host, skill).write(position, arguments)

    def sequence_of(self, position: str, skill: SkillSpec) -> str | None:
        return None if self._is_write(position, skill) else sequence_of_read(position, skill)

    def _is_write(self, position: str, skill: SkillSpec) -> bool:
        """One that was begun as a write stays one, whatever its skill has become."""
        return skill.kind == "write" or position in self._journal.intents

    def host_of(self, function: str) -> AbstractContextManager[Host]:
        return self._skills.host_of(function)

    def past_value(self, position: str, name: str) -> NewStep | None:
        return None

    def notify(
        self, position: str, headline: str, details: str | None, to: list[str] | None
    ) -> NewStep:
        return self._builtins.notify_step(position, headline, details, to)

    def only_new(
        self, position: str, spec: OnlyNew, items: Sequence[Any], ids: Sequence[Any]
    ) -> NewStep:
        return self._skills.new_items(call_id(self._claim.run.id, position)).step(spec, items, ids)

    def ask_person(self, position: str, question: NewQuestion, stage: Stage | None) -> Question:
        claim, run = self._claim, self._claim.run

        def find_or_put(tx: Transaction, state: str) -> Question:
            found = questions.latest(tx, run.id, position)
            # `matins retry` puts again what was refused, or never answered.
            if found and (found.state in ("open", "approved") or found.retry == run.retry):
                return found
            claim.stop_unless_free(state)
            self._note_wait(tx, stage, question.message)
            return approvals.put(tx, claim.app, run, position, question)

        return self._journal.commit(find_or_put)

    def has_asked(self, position: str) -> bool:
        run_id = self._claim.run.id
        return bool(self._claim.query(lambda db: questions.latest(db, run_id, position)))

    def expect_callback(self, position: str, step: str) -> None:
        self._expect(position, step, calls_back=True)

    def outside_result(self, position: str, work: OutsideWork, stage: Stage | None) -> Any:
        poll, trouble = work.poll, ""
        wait = self._expect(position, work.step, calls_back=not poll, timeout=work.timeout)
        if poll:  # Only the last look is recorded, so a long wait costs no journal.
            seen = self.call(position, poll.skill, poll.arguments)
            if seen.error:
                trouble = f" The last look failed: {seen.error}"
            elif poll.has_ended(seen.result):
                return seen.result
        elif wait.received:
            return wait.result

        what = f"what {work.started_by} started"
        if (left := wait.left or timedelta()) <= timedelta():
            late = f"Gave up on {what} after {format_duration(work.timeout)}."
            raise Stop(Outcome.blocked("expired", f"{late} It may still be running.{trouble}"))
        self._journal.defer(partial(self._note_wait, stage=stage, what=f"Waiting for {what}."))
        at_most = min(left, poll.every) if poll else left
        raise Stop(Outcome.waiting("external", f"Waiting for {what}.{trouble}", at_most))

    def _expect(self, position: str, step: str, **terms: Any) -> externals.Wait:
        run = self._claim.run
        id = call_id(run.id, position)
        return self._journal.commit(lambda tx, _: externals.expect(tx, run, id, step, **terms))

    def _note_wait(self, sql: Sql, stage: Stage | None, what: str) -> None:
        if stage:
            write_back(sql, self._claim.version, self._claim.root, stage, waiting_for=what)
