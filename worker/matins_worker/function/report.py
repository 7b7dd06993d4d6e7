"""What an agent function has returned, as an outcome. The journal decides the verdict."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError

from matins.db.execution.steps import Step
from matins.findings import Statement, worst_first
from matins.outcome import PARTIAL, Outcome
from matins_worker.agent.checking import checked
from matins_worker.agent.evidence import lacks_evidence
from matins_worker.agent.structured import conform
from matins_worker.findings.listed import Listed
from matins_worker.function.skill_calls import NOT_LISTED
from matins_worker.skills.protocol import Reply
from matins_worker.workflow.context import StepContext

_HEADLINE_CHARS = 300


class _Report(BaseModel):
    headline: str | None
    details: str | None
    findings: list[Listed] | None
    output: Any


def outcome_of(
    ctx: StepContext, goal: str, reply: Reply, steps: Sequence[Step], dropped: Collection[str]
) -> Outcome:
    """`dropped` are the positions of failed calls that have since been tried again."""
    agent, calls = ctx.step.agent, [step for step in steps if step.kind != "value"]
    assert agent
    if why := lacks_evidence(agent.requires, calls):
        return Outcome.blocked("missing_evidence", why)
    try:
        report = _read(ctx, reply)
    except ValueError as error:
        return Outcome.blocked("bad_output", f"What {agent.function} returned is refused: {error}.")
    headline, details = _headline_and_details(report)
    outcome = Outcome.done(
        headline or f"{agent.function} finished.",
        report.output,
        acted=any(call.is_fresh_write for call in calls),
    )
    standing = [step for step in steps if step.position not in dropped]
    statements = [] if report.findings is None else [_stated(ctx, goal, report.findings, standing)]
    outcome = replace(outcome, details=details, stock_headline=not headline, statements=statements)
    return _with_unlisted(outcome, standing)


def _with_unlisted(outcome: Outcome, steps: Sequence[Step]) -> Outcome:
    """Some frameworks swallow a tool's error, and the job's mistake would then reach nobody."""
    refused = {
        s.name: s.error
        for s in steps
        if str(s.error).startswith(f"{s.name} was not called: {NOT_LISTED}")
    }
    if not refused:
        return outcome
    details = "\n\n".join(filter(None, (*refused.values(), outcome.details)))
    return replace(outcome, reason=PARTIAL, fell_short=[*refused], details=details)


def _read(ctx: StepContext, reply: Reply) -> _Report:
    if not reply.succeeded:
        raise ValueError(reply.message)
    try:
        report = _Report.model_validate(reply.value)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:10])
        form = "a dict of `subject`, `severity` and `summary`"
        raise ValueError(
            "; ".join(faults).replace("a valid dictionary or instance of Listed", form)
        ) from None
    if schema := ctx.step.output_schema:
        try:
            report.output = conform(report.output, schema, ctx.settings)
        except ValueError as error:
            raise ValueError(f"its `output` does not follow the schema: {error}") from None
    return report


def _headline_and_details(report: _Report) -> tuple[str, str | None]:
    """A model's whole answer is often returned as the headline. None of it is lost."""
    text = (report.headline or "").strip()
    first, _, rest = text.partition("\n")
    if len(first) > _HEADLINE_CHARS:
        first, rest = f"{first[:_HEADLINE_CHARS]}…", text
    return first.strip(), "\n\n".join(filter(None, (rest.strip(), report.details))) or None


def _stated(ctx: StepContext, goal: str, listed: list[Listed], steps: list[Step]) -> Statement:
    """Code may work a number out, so only one that a model has said can be an invention."""
    replies = [step for step in steps if step.kind == "model"]
    given = [step.result for step in steps if step.kind == "value"]
    given += (message["content"] for reply in replies for message in reply.arguments["prompt"])
    prompts = dict.fromkeys(("role", "context", "output"), "") | {"goal": goal}
    findings = worst_first(each.stated() for each in listed)
    statement = checked(ctx, prompts, findings, steps, steps, given)
    said = str([reply.result for reply in replies]).lower()
    findings = [
        replace(each, unverified=[value for value in each.unverified if value.lower() in said])
        for each in statement.findings
    ]
    return replace(statement, findings=findings)
