"""What a workflow says of itself as it leaves its worker."""

from collections.abc import Sequence
from dataclasses import replace

from matins.db.execution.runs import Run
from matins.db.execution.steps import Step
from matins.db.workflow.stages import Stage
from matins.definitions.graph import Graph
from matins.outcome import Outcome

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


def success(graph: Graph, ended: Sequence[Stage], calls: Sequence[Step]) -> Outcome:
    """`ended` has each step's last stage, in the file's order."""
    wrote = [step.name for step in calls if step.is_fresh_write]
    headline = f"Called {', '.join(dict.fromkeys(wrote))}." if wrote else "Nothing needed changing."
    done = [stage for stage in ended if stage.state == "done"]
    details = None
    if done and done[-1].kind in ("agent", "ask") and not graph.steps[done[-1].step].for_each:
        headline, details = str(done[-1].summary), done[-1].details
    if short := [s for s in ended if s.state == "failed" or s.reason == "partial"]:
        headline += f" It went on past failures in {', '.join(stage.step for stage in short)}."
        notes = (f"{stage.step}: {stage.summary}\n{stage.details or ''}".strip() for stage in short)
        details = "\n\n".join(filter(None, (details, *notes)))
    last = ended[-1]
    outcome = Outcome.done(headline, last.output if last in done else None, acted=bool(wrote))
    return replace(outcome, details=details, fell_short=[stage.step for stage in short])
