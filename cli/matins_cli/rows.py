"""Jobs, runs and skills as rows of a table."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rich.text import Text

from matins.definitions.prices import format_cost
from matins_cli.output import status, text
from matins_cli.timeline import Report, outcome

if TYPE_CHECKING:
    from matins.db.registry.selection import Selector
    from matins.definitions.catalogue import SkillSpec

Row = Sequence[object]

_STEADY = 0.1


def subject(chosen: "Selector", jobs: Sequence[str]) -> str:
    """The start of a sentence about the selected jobs, with its verb."""
    if len(jobs) < 2:
        return f"{jobs[0] if jobs else 'The whole fleet'} is"
    if chosen.job in jobs:
        return f"{chosen.job} and its instances ({len(jobs) - 1:,}) are"
    return f"{len(jobs):,} jobs tagged {' and '.join(chosen.tags)} are"


def job_row(job: Report, *, described: bool = False) -> Row:
    no_ops = ""
    if job["no_op_ratio"] is not None:
        trend = job["no_op_trend"] or 0
        word = " rising" if trend > _STEADY else " falling" if trend < -_STEADY else ""
        no_ops = f"{job['no_op_ratio']:.0%}{word}"
    flags = {
        "disabled": not job["enabled"],
        "halted": job["halted"],
        "paused": job["paused"],
        "muted": job["muted_until"],
        "overdue": job["overdue_since"],
    }
    return (
        *(job["name"], job["owner"], job["review_by"], job["next_slot"] or "-"),
        status(job["last_verdict"] or job["last_state"]),
        no_ops,
        f"{job['tokens_24h']:,} tok"
        + (f", {format_cost(job['cost_24h'])}" if job["cost_24h"] else ""),
        Text(", ").join(status(flag) for flag, on in flags.items() if on) or "active",
        *([_about(job)] if described else []),
    )


def _about(job: Report) -> Text:
    tags = "".join(f"[{tag}] " for tag in job["tags"])
    return text(tags, "cyan") + text(" ".join((job["description"] or "").split()))


def run_rows(runs: list[Report]) -> Iterator[Row]:
    """A job's streak of no-ops is one row, even with other jobs' runs in between. It ends
    where a finding comes or goes.
    """
    streaks: dict[str, list[Report]] = {}
    for job in {run["job"] for run in runs}:
        own = (run for run in runs if run["job"] == job)
        for quiet, group in groupby(own, key=_streak_of):
            found = list(group)
            streaks |= {found[0]["id"]: found} if quiet else {run["id"]: [run] for run in found}
    for run in runs:
        if streak := streaks.get(run["id"]):
            shown, headline = outcome(run), text(run["headline"])
            if len(streak) > 1:
                shown += text(f" x{len(streak)}")
                headline += text(" - Since ", "dim") + text(streak[-1]["created_at"], "dim")
            if changes := run["skill_changes"]:
                names = ", ".join(name for names in changes.values() for name in names)
                headline += text(f" - Skills changed: {names}.", "yellow")
            yield run["id"][:8], run["job"], run["created_at"], shown, headline


def _streak_of(run: Report) -> tuple[int] | None:
    """None for a run that gets a row to itself."""
    quiet = run["verdict"] == "no-op" and not (run["skill_changes"] or run["reason"])
    return (run["finding_count"],) if quiet else None


def skill_row(skill: "SkillSpec") -> Row:
    policy = skill.policy if skill.kind == "write" else ""
    return (
        skill.name,
        skill.kind,
        policy,
        skill.file or "built in",
        skill.description.split("\n")[0],
    )
