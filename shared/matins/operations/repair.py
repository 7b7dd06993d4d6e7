"""What an operator can do to a run. The rules live here, not in whatever calls them."""

from datetime import datetime
from typing import Any

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.execution import lookups, runs, writes
from matins.db.execution.runs import Run
from matins.db.registry import handled, selection
from matins.db.registry.selection import EVERY, Selector
from matins.db.system import audit
from matins.db.workflow import stages
from matins.definitions.graph import Graph
from matins.errors import DatabaseUnavailable, MatinsError
from matins.outcome import PARTIAL, SUCCESSES, Outcome
from matins.runs import states
from matins.runs.admission import fire
from matins.runs.firing import Firing
from matins.runs.routing import lane_of
from matins.runs.transitions import changing, move


def retry(app: AppContext, run_id: str, *, afresh: bool = False, by: str) -> Run:
    """Reopen a run where it stopped or, `afresh`, from the start of the job's latest version."""
    found = _whole_run(app, run_id)
    if found.event and found.state == "failed" and found.lock_name is None:
        return _admit_again(app, found, found.event, by)
    with changing(app, found) as (tx, run):
        if not states.allows("retry", run) or (run.verdict in SUCCESSES and run.reason != PARTIAL):
            raise refusal(run, "only a failed, blocked, partial or cancelled run can be retried")
        if run.lock_name is None:
            raise refusal(run, "it was never queued. Fix the job or the input, and fire it again")
        if run.pruned_at:
            raise refusal(run, "its journal is past the retention time, and has been pruned")
        if (latest := app.versions.readable(tx, run.job)) and not latest.job.enabled:
            raise refusal(run, f"{run.job} has `enabled: false`. Enable it, and apply that first")
        if runs.is_in_use(tx, run.id):
            raise refusal(run, "its worker is still finishing a call. Try again in a moment")
        if afresh and writes.unknown_in_family(tx, run.id):
            raise refusal(run, "it has an unknown write. Settle that with `matins resolve` first")
        versions = app.versions
        version = (
            versions.current(tx, run.job) if afresh else versions.get(tx, run.job, run.version)
        )
        runs.renew_allowances(tx, run.id, version.job.limits.attempts, version.job.limits.time)
        if afresh:
            runs.start_afresh(tx, run.id, version, lane_of(tx, version, run))
            handled.discard(tx, run)
        elif run.reason == PARTIAL:
            _reopen_short_stages(tx, run, version.job.graph)
        note = f"Reopened afresh, on version {version.number}." if afresh else "Reopened."
        move(tx, app, run, "retry", Outcome.later(note), actor=by)
        audit.add(tx, by, "retry", run.job, run_id=run.id, note=note)
    return runs.get(app.db, run.id)


def _reopen_short_stages(tx: Transaction, run: Run, graph: Graph) -> None:
    """The failures that the run went on past, and the steps that it skipped after them."""
    current = [
        stage
        for stage in stages.of_run(tx, run.id)
        if stage.first_retry == run.first_retry and not stage.superseded
    ]
    again = {stage.step: stage.id for stage in current if stage.fell_short}
    for stage in (stage for stage in current if stage.state == "skipped"):
        if any(graph.precedes(step, stage.step) for step in again):
            again[stage.step] = stage.id
    stages.reopen(tx, [*again.values()])


def _admit_again(app: AppContext, failed: Run, event: dict[str, Any], by: str) -> Run:
    """An event cannot be fired by hand, so it goes to the job's latest version as it came."""
    if failed.reason == "bad_event":
        raise refusal(failed, "its event could not be read. Have it sent again, fixed")
    trigger = app.versions.current(app.db, failed.job).job.trigger_named(event.get("source", ""))
    condition = trigger.condition if trigger else None
    firing = Firing(trigger=failed.trigger, input=failed.input, event=event, condition=condition)
    run = fire(app, failed.job, firing, by=by)
    if run.id == failed.id:
        raise refusal(run, "the job still cannot take its event. Fix it, and run `matins apply`")
    return run


def retry_many(
    app: AppContext,
    selector: Selector = EVERY,
    *,
    reason: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    afresh: bool = False,
    by: str,
) -> tuple[list[Run], list[str]]:
    """The runs that were reopened, and why any others were not."""
    reopened, refusals = [], []
    for run in lookups.stopped(app.db, selection.names(app.db, selector), reason, since, until):
        try:
            reopened.append(retry(app, run.id, afresh=afresh, by=by))
        except DatabaseUnavailable:
            raise
        except MatinsError as error:
            refusals.append(str(error))
    return reopened, refusals


def cancel(app: AppContext, run_id: str, *, by: str) -> Run:
    """A call in flight is left to finish, and is recorded. No further call is made."""
    with changing(app, _whole_run(app, run_id)) as (tx, run):
        if not states.allows("cancel", run):
            raise refusal(run, "there is nothing left to cancel")
        outcome = Outcome(state="cancelled", reason="operator", headline=f"Cancelled by {by}.")
        move(tx, app, run, "cancel", outcome, actor=by)
        audit.add(tx, by, "cancel", run.job, run_id=run.id)
    return runs.get(app.db, run.id)


def set_pinned(app: AppContext, run_id: str, pinned: bool, *, by: str) -> Run:
    """A pinned run is never pruned, and is part of every replay of its job."""
    with changing(app, _whole_run(app, run_id)) as (tx, run):
        if pinned and run.pruned_at:
            raise refusal(run, "its journal is past the retention time, and has been pruned")
        if pinned and run.state != "done":
            raise refusal(run, "only a run with a verdict can be replayed")
        runs.set_pinned(tx, run.id, pinned)
        audit.add(tx, by, "pin" if pinned else "unpin", run.job, run_id=run.id)
    return runs.get(app.db, run.id)


def _whole_run(app: AppContext, run_id: str) -> Run:
    if (run := runs.find(app.db, run_id)).parent_id:
        raise MatinsError(f"run {run.id[:8]} is a part of {run.root_id[:8]}. Name that one.")
    return run


def refusal(run: Run, why: str) -> MatinsError:
    return MatinsError(f"run {run.id[:8]} is {run.verdict or run.state}: {why}.")
