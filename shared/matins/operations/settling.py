"""An operator says what became of a write whose outcome is unknown, and what it returned."""

from typing import Any

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.execution import events, runs, steps, writes
from matins.db.execution.runs import Run
from matins.db.execution.writes import Write
from matins.db.system import audit
from matins.db.workflow import items, stages
from matins.errors import MatinsError
from matins.notify.written import call_in_brief
from matins.operations.repair import refusal
from matins.outcome import SUCCESSES
from matins.payloads import check_payload
from matins.redaction import redact_data
from matins.runs.transitions import changing, resume_if_free


def resolve(
    app: AppContext,
    run_id: str,
    *,
    happened: bool | None,
    result: Any = None,
    write_id: str | None = None,
    by: str,
) -> Run:
    """With `happened` as None, it only gives the result of a write that was settled by hand.

    `write_id` keeps an answer that comes late from being taken for the run's next such write.
    """
    if result is not None and happened is False:
        raise MatinsError("--result goes with --happened")
    if result is None and happened is None:
        raise MatinsError("give one of --happened and --did-not-happen, or else a --result")
    settings = app.settings
    try:
        check_payload(result, max_bytes=settings.max_result_bytes, max_depth=settings.max_depth)
    except ValueError as error:
        raise MatinsError(f"the result was refused: {error}") from None
    result = redact_data(result)
    with changing(app, runs.find(app.db, run_id)) as (tx, run):
        if happened is not None and (write := _unknown_write(tx, run, write_id)):
            note = _settle(tx, run, write, happened, result)
        elif happened is None:
            note = _correct(tx, app, run, _settled_by_hand(tx, run, write_id), result)
        else:
            why = (
                "that write is settled" if write_id else "it has no write whose outcome is unknown"
            )
            advice = ". To correct an earlier result, give --result alone" * (result is not None)
            raise refusal(run, why + advice)
        events.add(tx, run.id, "resolved", by, note)
        audit.add(tx, by, "resolve", run.job, run_id=run.id, note=note)
    resume_if_free(app, run)
    return runs.get(app.db, run.id)


def _unknown_write(tx: Transaction, run: Run, write_id: str | None) -> Write | None:
    of_family = writes.unknown_in_family(tx, run.id)
    # A run can be parked on another run's write, when they share a key.
    if run.waits_for and not write_id:
        candidates = [writes.get(tx, run.waits_for)]
    else:
        candidates = [*writes.of_run(tx, run.id), *of_family]
        candidates += [writes.get(tx, run.waits_for)] if run.waits_for else []
    if not write_id and len({write.run_id for write in of_family}) > 1:
        raise refusal(run, "several children have unknown writes. Name one: see `matins show`")
    return next((w for w in candidates if w.state == "pending" and write_id in (None, w.id)), None)


def _settle(tx: Transaction, run: Run, write: Write, happened: bool, result: Any) -> str:
    state: writes.State = "done" if happened else "void"
    if write.in_flight or writes.settle(tx, write, state, result=result).state != state:
        raise refusal(run, f"a worker is busy with {write.skill}. Look again in a moment")
    writes.reset_tries(tx, write)
    if happened:
        writes.give_result(tx, write, result)
    return f"{write.skill} {'happened' if happened else 'did not happen'}"


def _settled_by_hand(tx: Transaction, run: Run, write_id: str | None) -> Write:
    found = [w for w in writes.by_hand_in_family(tx, run.id) if write_id in (None, w.id)]
    if len(found) > 1:
        listed = ", ".join(f"{write.id} ({write.skill})" for write in found[:10])
        raise refusal(run, f"several of its writes were settled by hand. Give --write: {listed}")
    if not found and writes.unknown_in_family(tx, run.id):
        raise refusal(run, "its write is still unknown. If it took effect, add --happened")
    if not found:
        raise refusal(run, "it has no such write that is unknown, or that was settled by hand")
    return found[0]


def _correct(tx: Transaction, app: AppContext, run: Run, write: Write, result: Any) -> str:
    """Wherever a later step would read it from. What has used the old result is not redone."""
    busy = any(child.state != "waiting" for child in items.live_children(tx, run.root_id))
    if busy or runs.is_in_use(tx, run.root_id):
        raise refusal(run, "it, or one of its items, is still at work. Give the result after that")
    writes.give_result(tx, write, result)
    steps.set_result(tx, write.run_id, write.position, result)
    maker = runs.get(tx, write.run_id)
    if maker.parent_id:
        (stage,) = stages.get(tx, [items.of_child(tx, maker.id).stage_id])
        if stage.kind == "skill" and maker.verdict in SUCCESSES:
            runs.set_output(tx, maker.id, result)
        if app.versions.get(tx, maker.job, maker.version).job.graph.steps[stage.step].for_each:
            result = items.outputs(tx, stage.id, app.settings.max_result_bytes)
        made_by = [stage]
    else:
        made_by = [each for each in stages.of_run(tx, maker.id) if each.made_call(write.position)]
    for stage in made_by:
        if (stage.kind, stage.state) == ("skill", "done"):
            stages.set_output(tx, stage, result)
    return f"{call_in_brief(write.skill, write.arguments)} was given a result"
