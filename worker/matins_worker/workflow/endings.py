"""What a workflow says of itself as it leaves its worker."""

from collections.abc import Sequence
from dataclasses import replace

from matins.db.execution.runs import Run
from matins.db.execution.steps import Step
from matins.db.workflow.stages import Stage
from matins.definitions.graph import Graph
from matins.outcome import PARTIAL, Outcome

# A parent shows the first of these that any child waits for.
_WAITS = ("halted", "unknown_write", "approval", "daily_limit")


def wait(spread: Sequence[Stage], children: Sequence[Run]) -> Outcome:
    if not children or any(child.reason not in _WAITS for child in children):
        return Outcome.waiting("children", f"Waiting for {', '.join(s.step for s in spread)}.")
    first = min(children, key=lambda child: _WAITS.index(str(child.reason)))
    return replace(Outcome.waiting(str(first.reason), first.headline), waits_for=first.waits_for)


def failure(stage: Stage) -> Outcome:
    headline = str(stage.summary)
    if stage.step not in headline.replace(":", " ").split():
        headline = f"{stage.step}: {headline}"
    if stage.verdict == "blocked":
        return Outcome.blocked(str(stage.reason), headline, stage.details)
    return replace(Outcome.failed(str(stage.reason), headline), details=stage.details)


def success(
    graph: Graph, ended: Sequence[Stage], calls: Sequence[Step], *, in_vain: bool
) -> Outcome:
    """`ended` has each step's last stage, in the file's order. `in_vain` is for a `for_each` of
    which no item succeeded.
    """
    wrote = [step.name for step in calls if step.is_fresh_write]
    short = [stage for stage in ended if stage.fell_short]
    idle = "Nothing was changed." if short else "Nothing needed changing."
    headline = f"Called {', '.join(dict.fromkeys(wrote))}." if wrote else idle
    done = [stage for stage in ended if stage.state == "done"]
    details = None
    if done and done[-1].kind in ("agent", "ask") and not graph.steps[done[-1].step].for_each:
        headline, details = str(done[-1].summary), done[-1].details
    last = ended[-1]
    outcome = Outcome.done(headline, last.output if last in done else None, acted=bool(wrote))
    if not short:
        return replace(outcome, details=details)
    steps = [stage.step for stage in short]
    notes = (f"{stage.step}: {stage.summary}\n{stage.details or ''}".strip() for stage in short)
    return replace(
        outcome,
        verdict="blocked" if in_vain and not wrote else outcome.verdict,
        reason=PARTIAL,
        headline=f"{headline} It went on past failures in {', '.join(steps)}.",
        details="\n\n".join(filter(None, (details, *notes))),
        fell_short=steps,
    )


def with_outdated(outcome: Outcome, outdated: Sequence[Stage]) -> Outcome:
    """A retry redoes no finished step, so the run still falls short."""
    if not outdated:
        return outcome
    steps = [stage.step for stage in outdated]
    note = f"Not redone, and so without what the retry mended: {', '.join(steps)}."
    return replace(
        outcome,
        reason=PARTIAL,
        headline=f"{outcome.headline} {note}",
        fell_short=[*outcome.fell_short, *steps],
    )
