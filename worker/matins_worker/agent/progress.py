"""Notices an agent that is getting nowhere. Pure."""

import json
from collections import Counter
from collections.abc import Sequence

from matins.runs.outcome import Outcome
from matins.store.execution.steps import NewStep

_MOST_IDLE_TURNS = 3
# Looking again, or waiting a turn or two for something to change, is not a loop.
_MOST_REPEATS = 4
_RAISE_CAP = "The model's `max_output_tokens` may be too low."


class Progress:
    def __init__(self, turn_limit: int) -> None:
        self._turn_limit = turn_limit
        self._turns = 0
        self._idle: list[NewStep] = []
        self._seen: Counter[tuple[str, str]] = Counter()

    def note(self, reply: NewStep, calls: Sequence[NewStep]) -> None:
        self._turns += 1
        self._idle = [] if calls else [*self._idle, reply]
        if any((call.kind, call.status) == ("write", "ok") for call in calls):
            self._seen.clear()  # The world has changed, so any call is worth making again.
        self._seen.update(
            {(c.name, json.dumps([c.arguments, c.result, c.error], sort_keys=True)) for c in calls}
        )

    def reason_to_stop(self) -> Outcome | None:
        if len(self._idle) >= _MOST_IDLE_TURNS:
            headline = (
                f"The model answered {len(self._idle)} times in a row without calling a tool."
            )
            cut_off = self._idle[-1].error
            return Outcome.blocked("bad_output", headline, cut_off and f"{cut_off} {_RAISE_CAP}")
        for (name, _), count in self._seen.most_common(1):
            if count >= _MOST_REPEATS:
                headline = (
                    f"Stopped early: the same call to {name} had the same result {count} times."
                )
                return Outcome.blocked("turn_limit", headline)
        if self._turns >= self._turn_limit:
            return Outcome.blocked(
                "turn_limit", f"Stopped at its limit of {self._turn_limit} turns."
            )
        return None
