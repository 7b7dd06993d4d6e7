"""A `for_each`: the items that its list becomes, and the outcome that they add up to."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from matins.db.database import Sql
from matins.db.execution import runs
from matins.db.workflow import items
from matins.db.workflow.items import Child, NewItem
from matins.db.workflow.stages import Stage
from matins.definitions.steps import ForEach, StepSpec
from matins.errors import suggest
from matins.outcome import PARTIAL, SUCCESSES, Outcome
from matins.payloads import format_bytes
from matins.runs.routing import known_lane
from matins_worker.workflow.context import StepContext, refuse

_FAILURES_LISTED = 20


def plan_items(ctx: StepContext, spec: ForEach) -> list[NewItem]:
    """A list that cannot be run fails the step, so that `on_fail` can send a planner back."""
    values, most = ctx.compute("for_each", spec.items), ctx.settings.max_items
    if not isinstance(values, list):
        refuse(f"`for_each` needs a list, or range(n), and got {str(values)[:100]!r}.")
    if len(values) > most:
        refuse(f"`for_each` has {len(values):,} items, over the limit of {most:,}.")
    if spec.id is None:
        return [NewItem(value) for value in values]

    names = [str(name) for name in ctx.for_items("for_each.id", spec.id, values)]
    wanted = (
        ctx.for_items("for_each.needs", spec.needs, values) if spec.needs else [None] * len(names)
    )
    needs = {name: _as_names(each) for name, each in zip(names, wanted, strict=True)}
    _check_order(names, needs)
    numbers = {name: number for number, name in enumerate(names)}
    return [
        NewItem(value, name, [numbers[need] for need in needs[name]])
        for value, name in zip(values, names, strict=True)
    ]


def routed(
    ctx: StepContext, lane: str, planned: list[NewItem], applied: Collection[str]
) -> list[NewItem]:
    """Raises TemplateError before any item has started."""
    values, field = [item.value for item in planned], ctx.field("lane")
    names = ctx.for_items("lane", lane, values, as_text=True)
    return [
        replace(item, lane=known_lane(field, name, applied))
        for item, name in zip(planned, names, strict=True)
    ]


def _as_names(needs: Any) -> list[str]:
    listed = needs if isinstance(needs, list) else [] if needs in (None, "") else [needs]
    return list(dict.fromkeys(map(str, listed)))


def _check_order(names: list[str], needs: dict[str, list[str]]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            refuse(f"Two items have the id {name!r}.")
        seen.add(name)
        for unknown in (need for need in needs[name] if need not in needs):
            refuse(f"The item {name!r} needs {unknown!r}, which is none; {suggest(unknown, needs)}")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        refuse(f"These items wait for each other: {' -> '.join(error.args[1][:20])}.")


def add_up(sql: Sql, step: StepSpec, stage: Stage, max_bytes: int) -> Outcome:
    """For a stage whose children have all ended."""
    children = items.listed(sql, [stage.id])
    if not step.for_each or stage.kind == "person":
        return _outcome_of(sql, children[0])
    failed = [c for c in children if c.state == "failed" or c.verdict == "blocked"]
    if fatal := [child for child in failed if child.fatal or stage.stops]:
        first = min(fatal, key=lambda child: not child.fatal)
        outcome = _outcome_of(sql, first)
        details = "\n\n".join(filter(None, (outcome.details, _listed(failed) * (len(failed) > 1))))
        return replace(
            outcome, headline=f"{_name(first)}: {first.headline}", details=details or None
        )
    if (outputs := items.outputs(sql, stage.id, max_bytes)) is None:
        limit = format_bytes(max_bytes)
        return Outcome.blocked("bad_output", f"The items' results are over the limit of {limit}.")
    done = sum(child.verdict in SUCCESSES for child in children)
    headline = f"{done:,} of {len(children):,} items done"
    headline += f", {len(failed):,} failed" * bool(failed)
    if unstarted := len(children) - done - len(failed):
        headline += f", {unstarted:,} not started"
    acted = any(child.verdict == "acted" for child in children)
    outcome = Outcome.done(f"{headline}.", outputs, acted=acted)
    short = failed + [c for c in children if c.verdict in SUCCESSES and c.reason == PARTIAL]
    return replace(outcome, details=_listed(short), reason=PARTIAL) if short else outcome


def _outcome_of(sql: Sql, child: Child) -> Outcome:
    run = runs.get(sql, str(child.id))
    names = ("state", "headline", "verdict", "reason", "details", "output")
    return Outcome(**{name: getattr(run, name) for name in names}, fatal=child.fatal)


def _listed(failed: Sequence[Child]) -> str:
    lines = [f"- {_name(child)}: {child.headline}" for child in failed[:_FAILURES_LISTED]]
    rest = len(failed) - len(lines)
    return "\n".join(lines + [f"- and {rest:,} more"] * bool(rest))


def _name(child: Child) -> str:
    return f"Item {child.name or child.number}"
