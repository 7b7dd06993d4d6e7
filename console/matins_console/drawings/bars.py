"""Spend as columns for the days, and as bars for the jobs and the models."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

from matins.db.execution.daily_spend import Days

Row = Mapping[str, Any]

_COLOURS = 5  # The last is shared by all the other models.
_MOST_JOBS = 15


@dataclass(frozen=True)
class Bar:
    label: str
    amount: float
    colour: int = 0
    runs: int | None = None  # None where it adds several up.


@dataclass(frozen=True)
class Chart:
    days: dict[date, list[Bar]]  # Each has a piece for each model.
    jobs: list[Bar]
    models: list[Bar]

    @property
    def total(self) -> float:
        return sum(bar.amount for bar in self.models)

    @property
    def highest_day(self) -> float:
        return max(sum(bar.amount for bar in pieces) for pieces in self.days.values())


def chart(
    daily: Iterable[Row], jobs: Iterable[Row], models: Iterable[Row], span: Days, measure: str
) -> Chart:
    def amount(row: Row) -> float:
        return float(
            row["cost"] if measure == "cost" else row["input_tokens"] + row["output_tokens"]
        )

    def ranked(rows: Iterable[Row]) -> list[Row]:
        return sorted(filter(amount, rows), key=amount, reverse=True)

    by_model = [
        Bar(row["model"], amount(row), min(rank, _COLOURS - 1), row["runs"])
        for rank, row in enumerate(ranked(models))
    ]
    by_job = [Bar(r.get("job") or r["file"], amount(r), runs=r["runs"]) for r in ranked(jobs)]
    if len(rest := by_job[_MOST_JOBS:]) > 1:
        by_job[_MOST_JOBS:] = [Bar(f"{len(rest):,} others", sum(bar.amount for bar in rest))]
    spent = {(row["day"], row["model"]): amount(row) for row in daily}
    days = (span.first + timedelta(n) for n in range((span.last - span.first).days + 1))
    pieces = {
        day: [replace(m, amount=x) for m in by_model if (x := spent.get((day, m.label)))]
        for day in days
    }
    return Chart(pieces, by_job, by_model)
