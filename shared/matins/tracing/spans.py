"""Spans, and W3C's `traceparent`. Pure.

A run outlives any process, so the ids of its own spans are worked out and not drawn at random.
Whoever ends a run or a claim then sends its span, even if that claim's worker is dead.
"""

import hashlib
import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from matins.db.execution.runs import NewRun, Run

_TRACEPARENT = re.compile(
    r"(00(?=.{53}$)|(?!00|ff)[0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})"
    r"-([0-9a-f]{2})(-.*)?"
)


class TraceParent(NamedTuple):
    trace_id: str
    span_id: str
    sampled: bool

    def __str__(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-0{self.sampled:d}"


def read_traceparent(header: object) -> TraceParent | None:
    """None for one that is not valid, which the standard says to ignore."""
    found = _TRACEPARENT.fullmatch(header.strip()) if isinstance(header, str) else None
    return TraceParent(found[2], found[3], bool(int(found[4], 16) & 1)) if found else None


@dataclass(kw_only=True)
class Span:
    run: NewRun
    name: str
    id: str
    parent_id: str | None
    start: datetime
    end: datetime | None = None
    is_client: bool = False
    attributes: dict[str, Any] = field(default_factory=dict)
    # Prompts, arguments and results, which are sent only on request.
    content: dict[str, Any] = field(default_factory=dict)
    error: str | None = None  # Its kind, in a word.


def run_span_id(run_id: str, retry: int = 0) -> str:
    return _digest(f"run {run_id} {retry}")


def claim_span_id(run: Run) -> str:
    return _digest(f"claim {run.id} {run.epoch}")


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]
