"""All that one iteration of one step, or of one item of it, is given."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from matins.db.execution.runs import Run
from matins.db.execution.steps import Step
from matins.db.registry.jobs import Version
from matins.db.workflow.questions import NewQuestion, Question
from matins.db.workflow.stages import Stage
from matins.definitions.catalogue import SkillSpec
from matins.definitions.steps import StepSpec
from matins.definitions.templates import braced, evaluate, holds, render
from matins.findings import THE_JOB
from matins.outcome import Outcome
from matins.payloads import format_bytes
from matins.settings import Settings
from matins.tracing.spans import claim_span_id
from matins_worker.claim import Stop
from matins_worker.journal import Journal
from matins_worker.model.interface import Models, Request
from matins_worker.runtime import Runtime
from matins_worker.tools.interface import Tools
from matins_worker.workflow.children import Child

Skills = Mapping[str, SkillSpec]


@dataclass(frozen=True)
class StepContext:
    journal: Journal
    models: Models
    tools: Tools
    run: Run
    root: Run
    version: Version
    settings: Settings
    step: StepSpec
    names: Mapping[str, Any]
    skills: Skills
    turn_limit: int
    is_last_try: bool
    seconds_left: Callable[[], float]
    traceparent: str | None
    stage: Stage | None = None  # The sole step of an `agent:` job has none.

    @property
    def scope(self) -> str:
        return self.stage.scope if self.stage else self.step.id

    @property
    def label(self) -> str:
        """As a person names it."""
        return f"{self.step.id}[{self.names['index']}]" if "index" in self.names else self.step.id

    @property
    def whole_stage(self) -> Stage | None:
        """One item's wait is not its stage's."""
        return None if "index" in self.names else self.stage

    @property
    def open_findings(self) -> list[dict[str, Any]]:
        """Those that this step has raised, and any whose step is gone."""
        others = {*self.version.job.graph.steps, THE_JOB} - {self.step.id}
        return [each for each in self.names["open_findings"] if each["step"] not in others]

    def position(self, part: object) -> str:
        return self.journal.position(self.scope, part)

    def field(self, name: str) -> str:
        return f"{self.step.id}.{name}" if self.stage else name

    def render(self, field: str, template: str | None) -> str:
        return render(self.field(field), template, self.names) if template else ""

    def evaluate(self, field: str, data: Any, **more: Any) -> Any:
        return evaluate(self.field(field), data, {**self.names, **more})

    def compute(self, field: str, expression: str, **more: Any) -> Any:
        return self.evaluate(field, braced(expression), **more)

    def for_items(
        self, field: str, source: str, items: Sequence[Any], *, as_text: bool = False
    ) -> list[Any]:
        """What an expression, or else a template, comes to for each of them."""
        template = source if as_text else braced(source)
        found, room = [], int(self.settings.max_result_bytes)
        for n, item in enumerate(items):
            self.journal.stop_unless_free()  # Each is bounded, but there are thousands.
            found.append(self.evaluate(field, template, item=item, index=n, total=len(items)))
            if (room := room - len(str(found[-1]))) < 0:
                limit = format_bytes(self.settings.max_result_bytes)
                refuse(f"`{field}` of all the items is over the limit of {limit}.")
        return found

    def holds(self, field: str, expression: str, **more: Any) -> bool:
        return holds(self.field(field), expression, {**self.names, **more})

    def ask_model(self, position: str, model: str, request: Request) -> Step:
        """The reply recorded at this position, or else a new one."""
        reply = self.journal.step(position, lambda: self.models.complete(model, request))
        self.models.stop_if_overspent()
        return reply

    def ask_person(self, position: str, new: NewQuestion) -> Question:
        """Returns once a person has approved or rejected it. Until then, it stops the run."""
        question = self.tools.ask_person(position, new, self.whole_stage)
        if question.state == "expired":
            raise Stop(Outcome.blocked("expired", f"Nobody answered in time: {question.message}"))
        if question.state not in ("approved", "rejected"):
            raise Stop(Outcome.waiting("approval", question.message))
        return question


def refuse(why: str) -> NoReturn:
    """The step cannot work on what it was given."""
    raise Stop(Outcome.blocked("bad_output", why))


def sole_context(
    runtime: Runtime, step: StepSpec, names: Mapping[str, Any], skills: Skills
) -> StepContext:
    claim, (this_try, last_try) = runtime.claim, runtime.claim.tries
    return StepContext(
        *(
            runtime.journal,
            runtime.models,
            runtime.tools,
            claim.run,
            claim.root,
            claim.version,
            claim.app.settings,
        ),
        *(step, names, skills),
        turn_limit=step.limits.turns or claim.version.job.limits.turns,
        is_last_try=this_try >= last_try,
        seconds_left=partial(claim.allow, math.inf),
        traceparent=claim.app.tracer.traceparent(claim.run, claim_span_id(claim.run)),
    )


def stage_context(
    runtime: Runtime, stage: Stage, sees: list[Stage], names: Mapping[str, Any], skills: Skills
) -> StepContext:
    step = runtime.claim.version.job.graph.steps[stage.step]
    names = {**names, "steps": outputs_of(sees), "feedback": stage.feedback}
    return replace(sole_context(runtime, step, names, skills), stage=stage)


def child_context(runtime: Runtime, child: Child) -> StepContext:
    names, stage, item = runtime.claim.names(), child.stage, child.item
    step = runtime.claim.version.job.graph.steps[stage.step]
    if step.for_each and stage.kind != "person":
        names |= {"item": item.value, "index": item.number, "earlier": item.earlier}
        names["total"] = stage.total
    return stage_context(runtime, stage, child.sees, names, runtime.tools.skills_of([step]))


def outputs_of(ended: list[Stage]) -> dict[str, Any]:
    return {stage.step: stage.output if stage.state == "done" else None for stage in ended}
