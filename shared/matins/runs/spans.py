"""The spans of a run and of its claims. Each is sent once the commit that ends it has landed."""

from dataclasses import replace
from functools import partial

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.execution.runs import Run
from matins.db.workflow import items
from matins.outcome import Outcome
from matins.tracing.spans import Span, claim_span_id, read_traceparent, run_span_id


def trace_ending(tx: Transaction, app: AppContext, run: Run, outcome: Outcome) -> None:
    """From its firing to this ending. An ending after `matins retry` goes under the first."""
    if not app.tracer.records(run):
        return
    caller = read_traceparent(run.traceparent)
    span = Span(
        run=run,
        name="",
        id=run_span_id(run.id, run.retry),
        parent_id=run_span_id(run.root_id),
        start=run.created_at,
        attributes={"matins.trigger": run.trigger, "matins.job.version": run.version},
        content={"matins.key": run.key},
        error=None if outcome.succeeded or outcome.state == "cancelled" else outcome.reason,
    )
    if run.parent_id:
        step, number = items.place_of(tx, run.id)
        span.name = f"step {step}"
        span.attributes |= {"matins.step": step, "matins.item": number}
    else:
        version = app.versions.readable(tx, run.job, run.version)
        kind = "agent" if version and version.job.agent else "workflow"
        span.name = f"invoke_{kind} {run.job}"
        span.attributes["gen_ai.operation.name"] = f"invoke_{kind}"
        span.attributes[f"gen_ai.{kind}.name"] = run.job
        span.attributes["matins.job.tags"] = version and (version.job.tags or None)
        if not run.retry:
            span.parent_id = caller and caller.span_id
    _send(tx, app, span, run, outcome)


def trace_claim(tx: Transaction, app: AppContext, run: Run, outcome: Outcome, lost: bool) -> None:
    if not (app.tracer.records(run) and run.claimed_at):
        return
    failed = outcome.state == "failed" or outcome.ends_attempt
    span = Span(
        run=run,
        name="attempt",
        id=claim_span_id(run),
        parent_id=run_span_id(run.id, run.retry),
        start=run.claimed_at,
        attributes={"matins.attempt": run.attempts, "matins.worker": run.worker},
        error="worker_lost" if lost else (outcome.reason or "attempt_failed") if failed else None,
    )
    _send(tx, app, span, run, outcome)


def _send(tx: Transaction, app: AppContext, span: Span, run: Run, outcome: Outcome) -> None:
    facts = {"job": run.job, "run": run.root_id, "lane": run.lane}
    facts |= {name: getattr(outcome, name) for name in ("state", "verdict", "reason")}
    ended = replace(
        span,
        end=tx.clock(),
        attributes=span.attributes | {f"matins.{name}": value for name, value in facts.items()},
        content=span.content | {"matins.headline": outcome.headline},
    )
    tx.after_commit.append(partial(app.tracer.send, ended))
