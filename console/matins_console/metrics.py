"""GET /metrics. The figures are the whole fleet's, so any one console can be scraped for them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import accumulate, product
from math import inf
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from matins.app_context import AppContext
from matins.db.execution import daily_spend, recent
from matins.db.registry import findings, jobs, selection
from matins.db.system import measures
from matins.db.system.measures import Counter
from matins.operations.overview import show_fleet
from matins_console.guard import VIEWER, App

router = APIRouter()

_COUNTERS = {
    "runs": ("Runs that have ended, by verdict or else by state.", ("job", "verdict")),
    "tokens": ("Tokens used by recorded steps.", ("job",)),
    "reused": ("Runs that ended as an earlier one did, with no model call.", ("job",)),
    "cost": ("The cost of recorded steps, in the currency of the models' prices.", ("job",)),
}
_HISTOGRAMS = {
    "lag": ("trigger_lag_seconds", "From a run's slot or firing to its first start.", "lane"),
    "step": ("step_seconds", "How long recorded steps took.", "kind"),
}
_OF_MODELS = {
    "input_tokens": ("input_tokens", "Tokens sent to a model, the cached ones included."),
    "cached_tokens": ("cached_tokens", "Input tokens that the provider had cached."),
    "output_tokens": ("output_tokens", "Tokens written by a model."),
    "cost": ("model_cost", "What a model's calls cost, in the currency of the prices."),
    "saved_tokens": ("saved_tokens", "Tokens that reused runs did not spend."),
    "saved_cost": ("saved_cost", "What those would have cost."),
}
_OF_LANES = {
    "ready": ("queue_depth", "Runs that are ready for a worker."),
    "oldest_seconds": ("queue_age_seconds", "How long the oldest of those has been ready."),
    "in_line": ("runs_in_line", "Runs that are behind a lock name, or between attempts."),
    "running": ("lane_running", "Runs that a worker has."),
    "slots": ("lane_slots", "How many the live workers can have."),
}
_OF_CHANNELS = {
    "messages": ("outbox_backlog", "Messages that have yet to be delivered."),
    "oldest_seconds": ("outbox_age_seconds", "The age of the oldest of those."),
}


@router.get("/metrics", dependencies=[VIEWER])
def metrics(app: App) -> Response:
    return Response(generate_latest(_Figures(app)), media_type=CONTENT_TYPE_LATEST)


class _Figures(Collector):
    def __init__(self, app: AppContext) -> None:
        self._app = app

    def collect(self) -> Iterator[Metric]:
        with self._app.db.transaction() as tx:
            counted = measures.count_up(tx, timedelta(seconds=self._app.settings.lease_seconds))
        # `increase()` cannot see a series' first count unless it was there at zero before.
        zeros = product(jobs.names(self._app.db), recent.ENDINGS)
        yield from _counters([*(Counter("runs", [*labels], 0) for labels in zeros), *counted])
        yield from _histograms(counted)
        yield from self._spend()
        yield from self._gauges()

    def _spend(self) -> Iterator[Metric]:
        rows = daily_spend.totals(self._app.db, ["job", "model"], None)
        for field, (name, meaning) in _OF_MODELS.items():
            family = CounterMetricFamily(f"matins_{name}", meaning, labels=["job", "model"])
            for row in rows:
                family.add_metric([row["job"], row["model"]], row[field])
            yield family
        tagged = ((job, tag, 1) for job, tag in selection.tags(self._app.db))
        yield _gauge("job_tag", "1 for each tag of a job, to join on.", ["job", "tag"], tagged)

    def _gauges(self) -> Iterator[Metric]:
        db, now = self._app.db, show_fleet(self._app)
        for part, label, figures in (
            ("lanes", "lane", _OF_LANES),
            ("outbox", "channel", _OF_CHANNELS),
        ):
            for field, (name, meaning) in figures.items():
                yield _gauge(
                    name, meaning, [label], ((row[label], row[field]) for row in now[part])
                )
        roles = [process["role"] for process in now["processes"]]
        alive = ((role, roles.count(role)) for role in ("worker", "beat"))
        yield _gauge("processes", "Workers and beats that are alive.", ["role"], alive)
        yield _gauge("redis_up", "Whether Redis answers.", [], [(now["breakers"] is not None,)])
        tripped = ((name, state != "closed") for name, state in (now["breakers"] or {}).items())
        yield _gauge("breaker_open", "1 while a breaker is open or half-open.", ["name"], tripped)
        yield _gauge("runs_waiting", "Runs that wait.", ["job", "reason"], measures.waiting(db))
        meaning, labels = "Findings that are not resolved.", ["job", "severity", "state"]
        yield _gauge("findings", meaning, labels, findings.counts(db))
        silences = measures.silences(db)
        meaning = "Since the job last started a run, or else since it was applied."
        yield _gauge("job_silence_seconds", meaning, ["job"], (row[:2] for row in silences))
        overdue = ((job, is_overdue) for job, _, is_overdue in silences)
        yield _gauge("job_overdue", "1 while its dead-man alert stands.", ["job"], overdue)


def _gauge(name: str, meaning: str, labels: Sequence[str], rows: Iterable[Sequence[Any]]) -> Metric:
    family = GaugeMetricFamily(f"matins_{name}", meaning, labels=labels)
    for *values, value in rows:
        family.add_metric(values, value)
    return family


def _counters(counted: list[Counter]) -> Iterator[Metric]:
    for name, (meaning, labels) in _COUNTERS.items():
        family = CounterMetricFamily(f"matins_{name}", meaning, labels=labels)
        values = {(*each.labels,): each.value for each in counted if each.name == name}
        for labelled, value in values.items():
            family.add_metric(labelled, value)
        yield family


def _histograms(counted: list[Counter]) -> Iterator[Metric]:
    bounds = (*measures.BOUNDS, inf)
    for stored, (name, meaning, label) in _HISTOGRAMS.items():
        family = HistogramMetricFamily(f"matins_{name}", meaning, labels=[label])
        counts: defaultdict[tuple[str, float], float] = defaultdict(float)
        for counter in (counter for counter in counted if counter.name == f"{stored}_bucket"):
            counts[counter.labels[0], float(counter.labels[1])] = counter.value
        for total in (counter for counter in counted if counter.name == f"{stored}_sum"):
            so_far = accumulate(counts[total.labels[0], bound] for bound in bounds)
            buckets = list(zip(map(floatToGoString, bounds), so_far, strict=True))
            family.add_metric(total.labels, buckets, total.value)
        yield family
