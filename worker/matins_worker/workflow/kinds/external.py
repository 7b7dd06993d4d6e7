"""Starts something outside with a write, then waits for it with no worker."""

import itertools
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from matins.db.execution.steps import NewStep
from matins.db.execution.writes import call_id
from matins.definitions.steps import External
from matins.errors import MatinsError
from matins.outcome import Outcome
from matins.runs import callbacks
from matins_worker.agent.prompt import shown
from matins_worker.tools.interface import OutsideWork, Poll
from matins_worker.workflow.context import StepContext
from matins_worker.workflow.kinds.skill import call_to_success

_DEFAULT_TIMEOUT = timedelta(hours=1)
_DETAIL_CHARS = 4000


def perform(ctx: StepContext) -> Outcome:
    spec, scope = ctx.step.external, _scope(ctx)
    assert spec
    position, names = ctx.journal.position(scope, "end"), {}
    if spec.callback:
        # First, so that a callback which beats the write's own answer has somewhere to go.
        if not ctx.journal.get(position):
            ctx.tools.expect_callback(position, ctx.step.id)
        id, base = call_id(ctx.run.id, position), ctx.settings.console_url
        names["callback"] = {"id": id} | ({"url": f"{base}{callbacks.PATH}/{id}"} if base else {})
    arguments = ctx.evaluate("external.with", spec.arguments, **names)
    start = call_to_success(ctx, scope, spec.skill, arguments)
    end = ctx.journal.step(position, partial(_wait, ctx, spec, position, start.result))
    if end.status == "ok":
        return Outcome.done(f"{spec.skill} has ended.", end.result, acted=start.is_fresh_write)
    details = shown(end.result, _DETAIL_CHARS, indent=2)
    return replace(Outcome.blocked("external", str(end.error), details), output=end.result)


def _scope(ctx: StepContext) -> str:
    """After `matins retry`, work that failed is started anew. Work that was slow is waited for."""
    for number in itertools.count():
        scope = f"{ctx.scope}@retry{number}" if number else ctx.scope
        end = ctx.journal.get(ctx.journal.position(scope, "end"))
        if not (end and end.status == "error" and end.retry < ctx.run.retry):
            break
    return scope


def _wait(ctx: StepContext, spec: External, position: str, started: Any) -> NewStep:
    timeout = spec.timeout or ctx.step.timeout or _DEFAULT_TIMEOUT
    work = OutsideWork(ctx.step.id, spec.skill, timeout, _poll(ctx, spec, started))
    result = ctx.tools.outside_result(position, work, ctx.whole_stage)
    step = NewStep(kind="external", name=spec.skill, arguments=work.look, result=result)
    if not spec.succeeded or ctx.holds(
        "external.succeeded", spec.succeeded, started=started, result=result
    ):
        return step
    return replace(step, status="error", error=f"What {spec.skill} started has failed.")


def _poll(ctx: StepContext, spec: External, started: Any) -> Poll | None:
    if not (poll := spec.poll):
        return None
    if (skill := ctx.skills[poll.skill]).kind != "read":
        raise MatinsError(f"{skill.name} is called again and again, so it must be a read")
    return Poll(
        skill,
        ctx.evaluate("external.poll.with", poll.arguments, started=started),
        poll.every,
        lambda result: ctx.holds("external.poll.until", poll.until, started=started, result=result),
    )
