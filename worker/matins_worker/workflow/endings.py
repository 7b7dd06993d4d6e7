"""What a workflow says of itself as it leaves its worker."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from matins.db.execution.runs import Run
from matins.db.execution.steps import Step
from matins.db.workflow.stages import Stage
from matins.definitions.catalogue import SkillSpec
from matins.definitions.graph import Graph
from matins.outcome import PARTIAL, Outcome

# A parent shows the first of these that any child waits for.
_WAITS = ("halted", "unknown_write", "approval", "daily_limit")
_MOST_WORDED = 80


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
    graph: Graph,
    ended: Sequence[Stage],
    calls: Sequence[Step],
    skills: Mapping[str, SkillSpec],
    *,
    in_vain: bool,
) -> Outcome:
    """`ended` has each step's last stage, in the file's order. `in_vain` is for a `for_each` of
    which no item succeeded.
    """
    wrote = [step for step in calls if step.is_fresh_write]
    short = [stage for stage in ended if stage.fell_short]
    done = [s for s in ended if s.state == "done"]
    spoken = [s for s in done if not graph.steps[s.step].for_each]
    by_model = done and done[-1] in spoken and done[-1].kind in ("agent", "ask")
    notices = [s for s in spoken if s.kind == "notify" and s.verdict == "acted"]
    changes = [step.name for step in wrote if not step.is_message]
    headline, details = "Nothing was changed." if short else "Nothing needed changing.", None
    if by_model:
        headline, details = str(done[-1].summary), done[-1].details
    elif notices and (notices[-1] is done[-1] or not changes):
        headline = "Its message was sent." if short else str(notices[-1].summary)
    elif wrote:
        headline = _what_was_done(changes or [step.name for step in wrote], skills)
    last = ended[-1]
    outcome = Outcome.done(headline, last.output if last in done else None, acted=bool(wrote))
    if not short:
        return replace(outcome, details=details, stock_headline=not by_model and not changes)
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


def _what_was_done(writes: list[str], skills: Mapping[str, SkillSpec]) -> str:
    """In the words of each skill's description, which say more than its name."""

    def in_words(name: str, times: int) -> str:
        described = skills[name].description if name in skills else ""
        words = re.split(r"\.\s|\n|\.$", described)[0]
        if not 0 < len(words) <= _MOST_WORDED:
            words = name.replace("_", " ")
        return words + f" ({times:,} times)" * (times > 1)

    return f"Done: {'; '.join(in_words(*each) for each in Counter(writes).items())}."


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
