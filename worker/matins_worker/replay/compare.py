"""How a replayed run differs from the run on record. Pure."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from matins.db.execution.runs import Run
from matins.db.execution.steps import NewStep
from matins.findings import Stated
from matins.outcome import DIVERGED
from matins_worker.replay.records import Record

# `differs` has the same verdict, but other writes, findings or structure.
Result = Literal["same", "differs", "changed", "diverged", "unfinished"]


@dataclass(frozen=True)
class WriteChange:
    """`old` is null for a write that is new, and `new` for one that is no longer made."""

    skill: str
    old: dict[str, Any] | None
    new: dict[str, Any] | None


@dataclass(frozen=True)
class FindingChange:
    """Each side is a severity, or null where it was not found."""

    subject: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Side:
    verdict: str
    reason: str | None
    headline: str | None
    tokens: int
    cost: float


@dataclass(frozen=True)
class Comparison:
    run: str
    key: str
    pinned: bool
    result: Result
    old: Side
    new: Side
    writes: list[WriteChange]
    structure: list[str]
    findings: list[FindingChange]


def compare(old: Record, new: Record) -> Comparison:
    writes: list[WriteChange] = []
    structure: list[str] = []
    findings: list[FindingChange] = []
    result: Result
    if new.run.reason == DIVERGED:
        result = "diverged"
    elif new.run.verdict is None or new.run.reason == "daily_limit":
        result = "unfinished"
    else:
        writes = write_changes(old.writes, new.writes)
        in_steps = old.outputs and new.outputs
        before, after = (
            {"steps": s.outputs} if in_steps else {"output": s.run.output} for s in (old, new)
        )
        succeeded = "blocked" not in (old.run.verdict, new.run.verdict)
        structure = sorted(set(structure_changes(before, after))) if succeeded else []
        findings = finding_changes(old.run.findings, new.run.findings)
        same = (old.run.verdict, old.run.reason) == (new.run.verdict, new.run.reason)
        # To a job that only reads, the difference between trouble and none is its verdict.
        same &= old.run.findings is None or bool(old.run.findings) == bool(new.run.findings)
        result = "changed" if not same else "differs" if writes or structure or findings else "same"
    run = old.run
    return Comparison(
        run.id, run.key, run.pinned, result, _side(old), _side(new), writes, structure, findings
    )


def write_changes(old: Sequence[NewStep], new: Sequence[NewStep]) -> list[WriteChange]:
    """In whatever order they were made. Of a changed write, only the arguments that differ."""
    gone, added = ([(step.name, step.arguments) for step in side] for side in (old, new))
    for call in list(gone):
        if same := next(
            (c for c in added if c[0] == call[0] and not _differing(call[1], c[1])), None
        ):
            gone.remove(call)
            added.remove(same)
    changes = []
    for skill, was in gone:
        if not (candidates := [given for name, given in added if name == skill]):
            changes.append(WriteChange(skill, was, None))
            continue
        now = min(candidates, key=lambda given: len(_differing(was, given)))
        added.remove((skill, now))
        names = _differing(was, now)
        changes.append(
            WriteChange(skill, *({n: side.get(n) for n in names} for side in (was, now)))
        )
    return changes + [WriteChange(skill, None, given) for skill, given in added]


def finding_changes(old: list[Stated] | None, new: list[Stated] | None) -> list[FindingChange]:
    """A run that said nothing of findings has set no standard. A reworded one is the same."""
    if old is None:
        return []
    before, after = ({each.name: each.severity for each in side} for side in (old, new or ()))
    subjects = {each.name: each.subject for each in (*old, *(new or ()))}
    return [
        FindingChange(subject, before.get(name), after.get(name))
        for name, subject in subjects.items()
        if before.get(name) != after.get(name)
    ]


def structure_changes(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Keys and types, not values. An empty list has the structure of any other."""
    if _type(old) != _type(new):
        yield f"{path}: {_type(old)} became {_type(new)}"
    elif isinstance(old, dict):
        for key in old | new:
            inner = f"{path}.{key}".lstrip(".")
            if key in old and key in new:
                yield from structure_changes(old[key], new[key], inner)
            else:
                yield f"{inner}: {'added' if key in new else 'gone'}"
    elif isinstance(old, list):
        for before, after in zip(old, new, strict=False):
            yield from structure_changes(before, after, f"{path}[]")


def _type(value: Any) -> str:
    names = {dict: "object", list: "list", str: "text", bool: "boolean", type(None): "null"}
    return names.get(type(value), "number")


def _differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [name for name in old | new if old.get(name) != new.get(name)]


def _side(record: Record) -> Side:
    run: Run = record.run
    tokens, cost = sum(s.tokens for s in record.steps), sum(s.cost for s in record.steps)
    return Side(run.verdict or run.state, run.reason, run.headline, tokens, cost)


def summary(found: list[Comparison], most: int, strict: bool) -> dict[str, Any]:
    """A run that diverged, or did not finish, has shown nothing, so it counts as changed."""
    counts = Counter(each.result for each in found)
    against = len(found) - counts["same"] - (0 if strict else counts["differs"])
    return {
        "passed": against <= most,
        "against": against,
        "tolerated": most,
        "counts": counts,
        "runs": found,
    }
