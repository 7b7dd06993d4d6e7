"""A run as bars on one time axis: each attempt on each worker, each step, and each call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import get_args

from matins.db.workflow.questions import Question
from matins.definitions import ladder
from matins.definitions.job import Job
from matins.definitions.steps import StepSpec
from matins.operations.listings import Report
from matins.outcome import SUCCESSES, State, Verdict
from matins_console.phrases import digest

_MOST_PIECES = 100
_MOVES = (*get_args(State), *get_args(Verdict))
_OUT_OF_TIME = ("time_limit", "expired")
# How the engine begins the error of a skill that was cut off, and of outside work given up on.
_TIMED_OUT = ("It timed out", "Gave up on")


Piece = tuple[datetime, datetime | None]


@dataclass(frozen=True)
class Bar:
    label: str
    kind: str
    start: datetime
    end: datetime | None  # None while it goes on.
    state: str = ""
    note: str | None = None
    depth: int = 0
    overdue: bool = False
    link: str | None = None
    pieces: Sequence[Piece] = ()  # If it has gaps.


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    start: datetime
    end: datetime
    left_out: int  # Children.

    def length(self, bar: Bar) -> timedelta:
        return sum((end - start for start, end in self._pieces(bar)), timedelta())

    def places(self, bar: Bar) -> Iterator[tuple[float, float]]:
        """The left edge and the width of each piece, in per cent. The briefest can be seen."""
        whole = max(self.end - self.start, timedelta(milliseconds=1))
        for start, end in self._pieces(bar)[-_MOST_PIECES:]:
            width = min(max(100 * ((end - start) / whole), 0.6), 100)
            yield round(min(100 * ((start - self.start) / whole), 100 - width), 2), round(width, 2)

    def _pieces(self, bar: Bar) -> list[tuple[datetime, datetime]]:
        pieces = bar.pieces or [(bar.start, bar.end)]
        return [(start, max(end or self.end, start)) for start, end in pieces]


def chart(
    run: Report, job: Job | None, asked: Sequence[Question], now: datetime, most_children: int
) -> Chart:
    end, steps = run["finished_at"] or now, job.graph.steps if job else {}
    calls = sorted([*_calls(run), *_waits(run, asked, end)], key=lambda call: call[1].start)
    bars, left_out = _attempts(run), 0
    for stage in run["stages"]:
        bars.append(_stage(stage, steps.get(stage["step"]), asked, end))
        own = [call for call in calls if _belongs(*call, stage)]
        calls = [call for call in calls if not _belongs(*call, stage)]
        bars += (replace(bar, depth=1) for _, bar in own if bar.kind != "approval")
        started = [child for child in stage["children"] if child["id"]]
        # Of a long list, the ones that need a look.
        listed = sorted(started, key=lambda c: c["verdict"] in SUCCESSES)[:most_children]
        bars += (_child(stage, c, end) for c in sorted(listed, key=lambda c: c["number"]))
        left_out += len(started) - len(listed)
    bars += (bar for _, bar in calls)
    start = min((bar.start for bar in bars), default=end)
    return Chart(bars, start, max([end, *(bar.end for bar in bars if bar.end)]), left_out)


def _attempts(run: Report) -> list[Bar]:
    """A claim ends at the next word from its worker or from maintenance, or as it is cancelled."""
    bars: dict[str, Bar] = {}
    pieces: dict[str, list[Piece]] = {}
    held: Bar | None = None
    for event in run["events"]:
        at, kind, actor = event["at"], event["kind"], event["actor"]
        is_own = kind in _MOVES and held and actor in (None, held.note)
        if held and (is_own or kind in ("claimed", "cancelled")):
            pieces[held.label][-1] = (held.start, at)
            state = "lost" if kind == "claimed" or not (actor or kind == "cancelled") else kind
            bars[held.label], held = replace(held, end=at, state=state, note=event["note"]), None
        if kind == "claimed":
            held = Bar(f"{event['note']} on {actor}", "worker", at, None, run["state"], actor)
            bars[held.label] = held
            pieces.setdefault(held.label, []).append((at, None))
    return [replace(b, start=pieces[n][0][0], pieces=pieces[n]) for n, b in bars.items()]


def _calls(run: Report) -> Iterator[tuple[str, Bar]]:
    for step in run["steps"]:
        yield (
            step["position"],
            Bar(
                step["name"],
                step["kind"],
                step["started_at"],
                step["finished_at"],
                step["status"],
                step["error"],
                overdue=any(words in (step["error"] or "") for words in _TIMED_OUT),
                link=f"#call-{digest(step['position'])}",
            ),
        )


def _waits(run: Report, asked: Sequence[Question], end: datetime) -> Iterator[tuple[str, Bar]]:
    for call in run["open_calls"]:
        start, error = call["started_at"], call["error"]
        state, until = ("error", start) if error else ("in flight", None)
        bar = Bar(call["name"], call["kind"], start, until, state, error)
        yield call["position"], replace(bar, link=f"#call-{digest(call['position'])}")
    for write in run["writes"]:
        if write["state"] == "pending" and write["run_id"] == run["id"]:
            unknown = not write["in_flight"]
            state = "unknown" if unknown else "in flight"
            bar = Bar(write["skill"], "write", write["created_at"], None, state, overdue=unknown)
            yield write["position"], bar
    for q in (question for question in asked if question.run_id == run["id"]):
        late = _is_late(q, end)
        yield (
            q.position,
            Bar(q.message, "approval", q.asked_at, q.decided_at, q.state, overdue=late),
        )


def _belongs(position: str, bar: Bar, stage: Report) -> bool:
    step = position.rpartition(":")[2].partition("/")[0].partition("@")[0]
    ended = stage["finished_at"]
    return bool(step == stage["step"] and (ended is None or bar.start <= ended))


def _stage(stage: Report, step: StepSpec | None, asked: Sequence[Question], end: datetime) -> Bar:
    start, finish = stage["started_at"], stage["finished_at"]
    # Any other step's timeout leaves out its waits, and ends it with a reason.
    waits = step and step.external and not step.for_each and (step.external.timeout or step.timeout)
    late = isinstance(waits, timedelta) and (finish or end) - start > waits
    late |= any(
        _is_late(q, end) and start <= q.asked_at <= (finish or end)
        for q in asked
        if q.step.partition("[")[0] == stage["step"]
    )
    return Bar(
        stage["step"] + (f" (iteration {stage['lap']})" if stage["lap"] > 1 else ""),
        stage["kind"],
        start,
        finish,
        stage["state"],
        stage["summary"],
        overdue=late or stage["reason"] in _OUT_OF_TIME,
    )


def _child(stage: Report, child: Report, end: datetime) -> Bar:
    unnamed = f"item {child['number']}" if stage["children"][1:] else "its calls"
    return Bar(
        child["name"] or unnamed,
        stage["kind"],
        child["started_at"] or child["finished_at"] or end,
        child["finished_at"],
        child["verdict"] or child["state"],
        child["headline"],
        depth=1,
        overdue=child["reason"] in _OUT_OF_TIME,
        link=f"/runs/{child['id']}",
    )


def _is_late(question: Question, end: datetime) -> bool:
    """Once it has needed a reminder, an escalation or its expiry."""
    first = ladder.next_after(question.asking, timedelta())
    return first is not None and (question.decided_at or end) - question.asked_at >= first
