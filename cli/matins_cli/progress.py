"""How far long work has got. It is drawn on standard error, and only on a terminal."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)

from matins.errors import DatabaseUnavailable
from matins.outcome import SUCCESSES, is_at_rest
from matins_cli import output

if TYPE_CHECKING:
    from matins.app_context import AppContext
    from matins.db.execution.runs import Run

T = TypeVar("T")

_HINT_AFTER_SECONDS = 10


def _progress(total: int) -> Progress:
    console = Console(stderr=True)
    bar = (BarColumn(20), MofNCompleteColumn()) if total > 1 else ()
    return Progress(
        *(SpinnerColumn(), TimeElapsedColumn(), *bar),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


def counted(work: Iterable[T], doing: str, total: int) -> Iterator[T]:
    with _progress(total) as progress:
        task = progress.add_task(doing, total=total)
        for each in work:
            progress.advance(task)
            yield each


def wait_for(app: "AppContext", fired: list["Run"]) -> list["Run"]:
    """Until each has ended, or needs a person."""
    from matins.db.execution import runs

    latest = {run.id: run for run in fired}
    before, hint_at = None, 0.0
    with _progress(len(fired)) as progress:
        task = progress.add_task("", total=len(fired))
        while left := [run for run in latest.values() if not is_at_rest(run.state, run.reason)]:
            if (states := [run.state for run in left]) != before:
                before, hint_at = states, time.monotonic() + _HINT_AFTER_SECONDS
            elif set(states) == {"queued"} and time.monotonic() > hint_at:
                _say_why_it_is_queued(left[0])
                hint_at = float("inf")
            with suppress(DatabaseUnavailable):
                if not progress.disable:
                    doing = _doing(app, left[0]) if len(fired) == 1 else tally(latest.values())
                    progress.update(task, completed=len(fired) - len(left), description=doing)
                time.sleep(0.1 if len(left) < 100 else 1)
                latest |= {run.id: run for run in runs.get_many(app.db, [r.id for r in left])}
    return list(latest.values())


def tally(runs: Iterable["Run"]) -> str:
    counts = Counter(run.verdict or run.state for run in runs)
    return ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(counts.items()))


def exit_status(runs: Iterable["Run"]) -> int:
    """0 if all succeeded, 3 if the rest are blocked or waiting, and else 1."""
    states = {run.state for run in runs if run.verdict not in SUCCESSES}
    return 0 if not states else 3 if states <= {"done", "waiting"} else 1


def _doing(app: "AppContext", run: "Run") -> str:
    from matins.db.execution import steps

    calls, last = steps.count_and_last(app.db, run.id)
    state = run.state + (f" ({run.reason})" if run.reason else "")
    parts = [state, f"attempt {run.attempts}" * (run.attempts > 1)]
    parts += [f"calls: {calls:,}, the last to {last}"] * bool(calls)
    return output.text(" · ".join(filter(None, (*parts, run.headline)))).plain[:200]


def _say_why_it_is_queued(run: "Run") -> None:
    why = f"Is a worker serving the lane {run.lane}?" if run.holds_lock else "It is in line."
    output.warn(f"run {run.id[:8]} is still queued. {run.headline or why}")
