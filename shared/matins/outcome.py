"""The ways a run can leave a worker. Pure decisions, with no database."""

import random
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Literal, Self

from matins.findings import Statement
from matins.redaction import redact

State = Literal["queued", "running", "waiting", "done", "skipped", "failed", "cancelled"]
Verdict = Literal["acted", "no-op", "blocked"]
SUCCESSES = ("acted", "no-op")
PARTIAL = "partial"  # The reason of a run, or of a step, that went on past failures.
DIVERGED = "diverged"  # A replay, or a resumed agent function, has left its record.

FINAL_STATES = ("done", "skipped", "failed", "cancelled")
# The clock and people can fire again, so their firings may be skipped. An event never is.
REPEATABLE_TRIGGERS = ("clock", "manual", "celery")
_LONGEST_BACKOFF = 300
_UNTIL_WOKEN = timedelta(days=36_500)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    state: State
    headline: str | None
    verdict: Verdict | None = None
    reason: str | None = None
    details: str | None = None
    output: Any = None
    waits_for: str | None = None
    delay: timedelta = timedelta()
    ends_attempt: bool = False
    is_error: bool = False  # It counts against a step's `retries`, as a lost worker does not.
    fatal: bool = False  # The run's own limit has stopped it, so no step's `on_fail` applies.
    stalled: bool = False
    # What a successful run hands over, to be committed with its verdict.
    fingerprint: str | None = None
    memory: dict[str, Any] = field(default_factory=dict)
    handled_items: bool = False  # It may have noted the ids of some.
    fell_short: list[str] = field(default_factory=list)  # Steps that failed, yet the run went on.
    reported: bool = False  # It has sent its own message with `notify`.
    stock_headline: bool = False  # Nobody wrote it, so what the run has found is a better one.
    statements: list[Statement] = field(default_factory=list)

    @property
    def final(self) -> bool:
        return self.state in FINAL_STATES

    def redacted(self) -> Self:
        return replace(
            self,
            headline=self.headline and redact(self.headline),
            details=self.details and redact(self.details),
        )

    @property
    def stored_statements(self) -> list[dict[str, Any]] | None:
        return [statement.as_json() for statement in self.statements] or None

    @property
    def succeeded(self) -> bool:
        return self.verdict in SUCCESSES

    @classmethod
    def blocked(cls, reason: str, headline: str, details: str | None = None) -> Self:
        return cls(
            state="done", verdict="blocked", reason=reason, headline=headline, details=details
        )

    @classmethod
    def failed(cls, reason: str, headline: str) -> Self:
        return cls(state="failed", reason=reason, headline=headline)

    @classmethod
    def done(cls, headline: str, output: Any = None, *, acted: bool = False) -> Self:
        verdict: Verdict = "acted" if acted else "no-op"
        return cls(state="done", verdict=verdict, headline=headline, output=output)

    @classmethod
    def waiting(cls, reason: str, headline: str | None, at_most: timedelta = _UNTIL_WOKEN) -> Self:
        return cls(state="waiting", reason=reason, headline=headline, delay=at_most)

    @classmethod
    def later(cls, headline: str | None, delay: timedelta = timedelta()) -> Self:
        """Back to the queue, without using up an attempt."""
        return cls(state="queued", headline=headline, delay=delay)

    @classmethod
    def retry(
        cls, reason: str, cause: str, *, attempt: int, of: int, delay: timedelta | None = None
    ) -> Self:
        """This attempt failed: try again, or fail the run if it was the last."""
        if attempt >= of:
            return cls.failed(reason, f"Gave up after attempt {attempt} of {of}: {cause}")
        return cls(
            state="queued",
            headline=f"Attempt {attempt} of {of} failed: {cause}",
            delay=backoff(attempt) if delay is None else delay,
            ends_attempt=True,
        )


def is_at_rest(state: str, reason: str | None) -> bool:
    """Whether whoever waits for a run should stop: it has ended, or it is held up for a person."""
    return state in FINAL_STATES or reason not in (None, "scheduled", "children", "external")


def backoff(failures: int) -> timedelta:
    """1 s, 2 s, 4 s and so on, spread so that runs which failed together do not return together."""
    seconds = min(2 ** (failures - 1), _LONGEST_BACKOFF)
    return timedelta(seconds=seconds * random.uniform(1, 1.25))
