"""Runs and jobs in their public JSON form."""

from datetime import datetime
from typing import Any, get_args

from matins.app_context import AppContext
from matins.db.execution import events, files, logs, lookups, open_calls, runs, steps, writes
from matins.db.execution.lookups import Search
from matins.db.execution.runs import Run
from matins.db.registry import selection, summaries
from matins.db.registry.selection import EVERY, Selector
from matins.db.system import audit, outbox
from matins.db.workflow import items, questions, stages
from matins.db.workflow.questions import Question
from matins.definitions import ladder
from matins.errors import MatinsError, suggest
from matins.notify.messages import PLACEHOLDERS
from matins.outcome import SUCCESSES, State, Verdict

Report = dict[str, Any]

_VERDICTS_SAMPLED = 100
_RUN_FIELDS = (
    *("id", "job", "version", "key", "trigger", "slot", "state", "verdict", "reason", "headline"),
    *("attempts", "tokens", "trace_id", "created_at", "started_at", "finished_at"),
    *("cost", "skill_changes", "lane", "firings", "missed_slots", "pinned"),
    *("input_tokens", "cached_tokens", "output_tokens", "reused", "details", "output"),
)
_STEP_FIELDS = (
    *("kind", "name", "status", "arguments", "result", "error", "key"),
    *("tokens", "input_tokens", "cached_tokens", "output_tokens", "cost", "estimated"),
    *("position", "attempt", "round", "worker", "started_at", "finished_at"),
)
_STAGE_FIELDS = (
    *("step", "kind", "state", "verdict", "reason", "summary", "details", "output"),
    *("started_at", "finished_at"),
)
_CHILD_FIELDS = (
    *("number", "name", "id", "state", "verdict", "reason", "headline", "attempts", "tokens"),
    *("started_at", "finished_at"),
)
_QUESTION_FIELDS = (
    *("id", "step", "message", "details", "wants", "state", "asked_at"),
    *("decided_by", "decided_at", "comment", "output"),
)
_WRITE_FIELDS = (
    *("id", "run_id", "position", "skill", "arguments", "key", "policy", "state", "in_flight"),
    *("result", "error", "created_at", "by_hand", "sends"),
)


def briefs(app: AppContext, found: list[Run]) -> list[Report]:
    unknown = {w.run_id: w.skill for w in writes.unknown(app.db, [run.id for run in found])}
    for parent in (run for run in found if run.has_children and run.verdict not in SUCCESSES):
        for write in writes.unknown_in_family(app.db, parent.id):
            unknown[parent.id] = write.skill
    return [
        _pick(run, _RUN_FIELDS)
        | {"unknown_write": unknown.get(run.id), "finding_count": len(run.findings or ())}
        for run in found
    ]


def brief(app: AppContext, run: Run) -> Report:
    return briefs(app, [run])[0]


def list_runs(
    app: AppContext, selector: Selector, limit: int, search: Search | None = None
) -> list[Report]:
    search, jobs = search or Search(), selection.names(app.db, selector)
    if search.outcome and search.outcome not in (known := (*get_args(Verdict), *get_args(State))):
        raise MatinsError(f"unknown verdict {search.outcome!r}; {suggest(search.outcome, known)}")
    return briefs(app, lookups.newest(app.db, jobs, limit, search))


def list_actions(
    app: AppContext, selector: Selector, limit: int, search: audit.Search | None = None
) -> list[audit.Action]:
    return audit.newest(app.db, selection.names(app.db, selector), limit, search)


def show_run(app: AppContext, run_id: str) -> Report:
    db, now = app.db, app.db.now()
    run = runs.find(db, run_id)
    intents = {write.id: write for write in writes.of_run(db, run.id)}
    intents |= {write.id: write for write in writes.unknown_in_family(db, run.id)}
    intents |= {write.id: write for write in writes.by_hand_in_family(db, run.id)}
    if run.waits_for:
        intents[run.waits_for] = writes.get(db, run.waits_for)
    return (
        brief(app, run)
        | _pick(
            run,
            ("input", "event", "business_date", "memory", "worker", "catalogue", "pruned_at"),
        )
        | {
            "parent": run.parent_id,
            "findings": None if (found := run.findings) is None else [*map(vars, found)],
            "files": [vars(file) for file in files.of_run(db, run)],
            "stages": _stages(app, run),
            "questions": [describe_question(each, now) for each in questions.of_run(db, run.id)],
            "steps": [_pick(step, _STEP_FIELDS) for step in steps.of_run(db, run.id)],
            "open_calls": [vars(call) for call in open_calls.of_run(db, run.id)],
            "writes": [_pick(write, _WRITE_FIELDS) for write in intents.values()],
            "events": [vars(event) for event in events.of_run(db, run.id)],
            "logs": [vars(line) for line in logs.of_run(db, run.id)],
            "notifications": [_delivery(each) for each in outbox.of_run(db, run.id)],
        }
    )


def describe_question(question: Question, now: datetime) -> Report:
    asking = question.asking
    return _pick(question, _QUESTION_FIELDS) | {
        "approvers": ladder.approvers(asking, now - question.asked_at),
        "expires_at": question.asked_at + asking.expire if asking.on_expiry == "block" else None,
    }


def _stages(app: AppContext, run: Run) -> list[Report]:
    found = stages.of_run(app.db, run.id)
    children: dict[str, list[Report]] = {stage.id: [] for stage in found}
    for child in items.listed(app.db, list(children)):
        children[child.stage_id].append(_pick(child, _CHILD_FIELDS))
    return [
        _pick(stage, _STAGE_FIELDS) | {"lap": stage.iteration, "children": children[stage.id]}
        for stage in found
    ]


def list_jobs(app: AppContext, selector: Selector = EVERY) -> list[Report]:
    """Those that can run: a job's instances stand in its place."""
    return jobs_named(app, selection.names(app.db, selector))


def jobs_named(app: AppContext, only: list[str] | None) -> list[Report]:
    listed = []
    for job in summaries.of_all_jobs(app.db, _VERDICTS_SAMPLED, only):
        facts = dict(vars(job))
        ratio, trend = no_op_ratio(facts.pop("recent_verdicts"))
        listed.append(facts | {"no_op_ratio": ratio, "no_op_trend": trend})
    return listed


def no_op_ratio(verdicts: list[str]) -> tuple[float | None, float | None]:
    """The share of no-ops in verdicts listed newest first, and its newer half less its older."""

    def share(some: list[str]) -> float:
        return some.count("no-op") / len(some)

    half = len(verdicts) // 2
    ratio = round(share(verdicts), 3) if verdicts else None
    return ratio, round(share(verdicts[:half]) - share(verdicts[half:]), 3) if half > 1 else None


def _delivery(delivery: outbox.Delivery) -> Report:
    unrouted = delivery.channel in PLACEHOLDERS
    return (
        {"channel": None if unrouted else delivery.channel}
        | {name: delivery.body[name] for name in ("event", "headline")}
        | _pick(delivery, ("id", "state", "tries", "error", "created_at", "finished_at"))
    )


def _pick(row: object, names: tuple[str, ...]) -> Report:
    return {name: getattr(row, name) for name in names}
