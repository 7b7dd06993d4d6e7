"""`reuse`: repeat the last run's reads, and if nothing has changed, end as that run did."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from matins.db.database import Sql
from matins.db.execution import daily_spend, events, files, runs, writes
from matins.db.execution.steps import NewStep, Step
from matins.db.registry import handled, reusable
from matins.db.registry.reusable import Asked
from matins.definitions.catalogue import SkillSpec
from matins.definitions.steps import Reuse
from matins.durations import format_duration
from matins.findings import Statement
from matins.outcome import Outcome
from matins_worker.reuse.conditions import digest, obstacle
from matins_worker.workflow.context import StepContext

_TURN = 0  # The repeated calls have positions of their own, before the model's first turn.
_ENDING = ("headline", "details", "output")


def is_repeat(step: Step) -> bool:
    """The model has not seen it, so no verdict of the model's may rest on it."""
    return f"/{_TURN}." in step.position


@dataclass(frozen=True)
class Reuser:
    ctx: StepContext
    rule: Reuse
    skills: Mapping[str, SkillSpec]
    given: Mapping[str, Any]  # What else the model's answer depends on, by what to call it.

    def outcome(self) -> Outcome | None:
        """None if the model has to be asked. The run's events then say why."""
        ctx, journal = self.ctx, self.ctx.journal
        if journal.get(ctx.position(1)):
            return None
        last = journal.query(lambda db: reusable.last(db, ctx.root, ctx.label))
        why = self._objection(last)
        if last and last.record and not (why := why or self._change_since(last.record)):
            return self._end_as(last.run_id, last.record)
        journal.defer(partial(self._note_asking, why=str(why)))
        return None

    def remember(self, outcome: Outcome, steps: Sequence[Step]) -> Outcome:
        """For the next run, once the model has been asked."""
        assert self.ctx.step.agent
        gate = self.ctx.step.agent.approval
        why = obstacle(steps, self.skills) if outcome.succeeded else "did not succeed"
        if any(gate and s.kind == "read" and s.name in gate.skills for s in steps):
            why = "made a read that needs a person's approval"
        reads = {
            digest([s.name, s.arguments, result]): [s.name, s.arguments, result]
            for s in steps
            if s.kind == "read" and (result := digest(s.result, self.rule.ignore))
        }
        found_written = (s for s in steps if s.status == "duplicate")
        ending = outcome.redacted()
        record = (
            {"obstacle": why}
            if why
            else {
                "basis": self._basis(),
                "reads": list(reads.values()),
                "written": [[s.name, s.arguments, s.key] for s in found_written],
                "ending": {name: getattr(ending, name) for name in _ENDING},
                "statements": outcome.stored_statements or [],
                "spent": self._spent(),
            }
        )
        root, label = self.ctx.root, self.ctx.label
        self.ctx.journal.defer(lambda sql: reusable.finish(sql, root, label, record))
        return outcome

    def _spent(self) -> dict[str, Counter[str]]:
        """By model. It is what each reuse saves."""
        spent: dict[str, Any] = defaultdict(Counter)
        for step in self.ctx.journal.evidence(self.ctx.scope):
            if step.kind == "model":
                spent[step.name].update(tokens=step.tokens, cost=step.cost)
        return spent

    def _basis(self) -> dict[str, str]:
        names, specs = self.ctx.names, {name: vars(spec) for name, spec in self.skills.items()}
        exact = {"version": self.ctx.version.number, "skills": specs}
        exact |= {"input": names["input"], "memory": names["memory"]}
        # In a workflow, the results of earlier steps are among what it is shown.
        loose = {
            name: digest(value, self.rule.ignore * (name == "prompt"))
            for name, value in self.given.items()
        }
        return {name: digest(value) for name, value in exact.items()} | loose

    def _objection(self, last: Asked | None) -> str | None:
        """What can be said without a call."""
        if self.ctx.run.retry:
            return "an operator has retried this run"
        if last is None:
            return "there is no earlier run to reuse"
        that = f"run {last.run_id[:8]}"
        if not (last.succeeded and last.record):
            return f"{that} has not succeeded"
        if why := last.record.get("obstacle"):
            return f"{that} {why}"
        if last.age >= self.rule.lasts:
            return f"{that} is older than {format_duration(self.rule.lasts)}"
        if changed := [k for k, now in self._basis().items() if last.record["basis"][k] != now]:
            return f"the {changed[0]} changed since {that}"
        # A reused run resolves nothing, so the finding would stay open for as long as `for`.
        if going := [each["subject"] for each in self.ctx.open_findings if each["misses"]]:
            return f"the finding {going[0]} is about to be resolved"
        return None

    def _change_since(self, record: dict[str, Any]) -> str | None:
        ctx, job = self.ctx, self.ctx.run.job
        for number, (name, arguments, result) in enumerate(record["reads"], 1):
            position = ctx.position(f"{_TURN}.{number}")
            call = partial(ctx.tools.call, position, self.skills[name], arguments)
            if (read := ctx.journal.step(position, call)).status == "error":
                return f"{name} has failed"
            again = [read.name, read.arguments, digest(read.result, self.rule.ignore)]
            if again != [name, arguments, result]:
                return f"the result of {name} has changed"
        found = []
        for name, arguments, key in record["written"]:
            holder = ctx.journal.query(partial(writes.holding_key, job=job, skill=name, key=key))
            if holder is None or holder.state == "pending":
                return f"the key {key} no longer holds"
            step = NewStep(
                kind="write", name=name, status="duplicate", arguments=arguments, key=key
            )
            found.append(replace(step, result=holder.result))
        # So that it has the same keys, and the same fingerprint, as that run.
        for number, step in enumerate(found, len(record["reads"]) + 1):
            ctx.journal.step(ctx.position(f"{_TURN}.{number}"), partial(replace, step))
        return None

    def _end_as(self, run_id: str, record: dict[str, Any]) -> Outcome:
        journal, own, job = self.ctx.journal, self.ctx.run.id, self.ctx.run.job
        note = f"Nothing has changed since run {run_id[:8]}, so the model was not asked."
        journal.defer(lambda sql: runs.set_reused(sql, own, run_id))
        journal.defer(lambda sql: events.add(sql, own, "reused", None, note))
        journal.defer(partial(daily_spend.book_saving, job=job, by_model=record.get("spent", {})))
        journal.has_reused = True
        as_of = min(step.started_at for step in journal.evidence(self.ctx.scope) if is_repeat(step))
        stated = map(Statement.from_json, record["statements"])
        statements = [replace(each, as_of=as_of, reused=True) for each in stated]
        return Outcome(state="done", verdict="no-op", **record["ending"], statements=statements)

    def _note_asking(self, sql: Sql, why: str) -> None:
        ctx = self.ctx
        reusable.begin(sql, ctx.root, ctx.label)
        events.add(sql, ctx.run.id, "not_reused", None, f"The model is asked, because {why}.")
        # The model may not make these reads, so what they returned must not count as handled.
        repeats = filter(is_repeat, ctx.journal.evidence(ctx.scope))
        if call_ids := [writes.call_id(ctx.run.id, step.position) for step in repeats]:
            handled.discard(sql, ctx.run, call_ids)
            files.discard(sql, ctx.run, call_ids)
