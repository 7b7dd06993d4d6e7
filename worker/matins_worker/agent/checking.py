"""Sets an agent's findings beside what its run has read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from matins.db.execution.steps import Step
from matins.definitions.templates import names_used
from matins.findings import MOST_FINDINGS, Stated, Statement
from matins_worker.agent.evidence import reads_left_failed
from matins_worker.findings.excerpts import Excerpts, is_recollection, start_of
from matins_worker.findings.verification import Facts
from matins_worker.workflow.context import StepContext

_GIVEN = (
    "input",
    "event",
    "item",
    "earlier",
    "feedback",
    "key",
    "window",
    "business_date",
)


def checked(
    ctx: StepContext,
    prompts: Mapping[str, str],
    findings: list[Stated],
    steps: Sequence[Step],
    fresh: Sequence[Step],
    also_given: Sequence[Any] = (),
) -> Statement:
    """`prompts` are the agent's, rendered. `fresh` are the steps that what it says rests on."""
    if findings:
        calls = [step for step in steps if step.kind in ("read", "write")]
        facts = _facts(ctx, prompts, calls, also_given)
        excerpts = Excerpts(calls, ctx.version.job.graph.what_skills_gave(ctx.names["steps"]))
        findings = [
            replace(each, evidence=excerpts.of(each), unverified=facts.unverified(each.summary))
            for each in findings[:MOST_FINDINGS]
        ] + findings[MOST_FINDINGS:]
    as_of = min(
        (step.started_at for step in fresh or steps),
        default=ctx.run.claimed_at or ctx.run.created_at,
    )
    return Statement(ctx.step.id, findings, as_of, thorough=not reads_left_failed(fresh))


def _facts(
    ctx: StepContext, prompts: Mapping[str, str], calls: Sequence[Step], also_given: Sequence[Any]
) -> Facts:
    assert ctx.step.agent
    values: list[Any] = [ctx.names.get(name) for name in _GIVEN]
    values += (*ctx.names["steps"].values(), *also_given)
    calls = [call for call in calls if not is_recollection(call)]
    values += (part for call in calls for part in (call.result, call.error))
    # The world has vouched for the arguments of a read that worked.
    values += (call.arguments for call in calls if (call.kind, call.status) == ("read", "ok"))
    # The model was shown no more, and that keeps this cheap however large a result is.
    values = [start_of(value, ctx.settings.max_shown_chars) for value in values]
    for name, template in ctx.step.agent.prompts.items():
        written = template if "memory" in names_used(template) else prompts[name]
        values.append(start_of(written, ctx.settings.max_input_bytes))
    return Facts([*values, *ctx.skills, *ctx.names["steps"]], len(calls))
