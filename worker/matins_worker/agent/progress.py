"""Notices an agent that is getting nowhere. Pure."""

import json
from collections import Counter
from collections.abc import Sequence

from matins.db.execution.steps import NewStep
from matins.outcome import Outcome
from matins_worker.skills.catalogue import FINISH

_MOST_IDLE_TURNS = 3
# Looking again, or waiting a turn or two for something to change, is not a loop.
_MOST_REPEATS = 4
_OUTPUT_RETRIES = 3
_NO_CALL = "It called no tool. `matins doctor` checks whether it can."


class Progress:
    def __init__(self, turn_limit: int, requires: Sequence[str], *, structured: bool) -> None:
        self._turn_limit = turn_limit
        self._structured = structured
        # For each required skill that has not worked yet, its errors.
        self._awaited: dict[str, list[str | None]] = {name: [] for name in requires}
        self._turns = 0
        # For each unusable answer: what was wrong with it, and its raw text.
        self._unusable: list[tuple[str, str]] = []
        self._seen: Counter[tuple[str, str]] = Counter()

    @property
    def bad_outputs(self) -> int | None:
        return len(self._unusable) if self._structured else None

    def note(self, reply: NewStep, calls: Sequence[NewStep]) -> None:
        self._turns += 1
        if not calls:
            self._unusable.append((reply.error or _NO_CALL, reply.result["content"]))
        elif not self._structured:
            self._unusable.clear()
        elif len(calls) == 1 and calls[0].name == FINISH:  # Only a refused `finish` is a step.
            self._unusable.append((str(calls[0].error), calls[0].arguments))
        failed = {(c.name, c.error) for c in calls if (c.kind, c.status) == ("read", "error")}
        for name, error in failed:
            self._awaited.get(name, []).append(error)
        for name in {call.name for call in calls if call.status != "error"}:
            self._awaited.pop(name, None)
        if any(call.is_fresh_write for call in calls):
            self._seen.clear()  # The world has changed, so any call is worth making again.
        self._seen.update(
            {(c.name, json.dumps([c.arguments, c.result, c.error], sort_keys=True)) for c in calls}
        )

    def reason_to_stop(self) -> Outcome | None:
        for name, errors in self._awaited.items():
            if len(set(errors)) < len(errors):
                headline = f"The job requires {name}, which failed the same way twice."
                return Outcome.blocked("missing_evidence", headline)
        if len(self._unusable) >= (_OUTPUT_RETRIES + 1 if self._structured else _MOST_IDLE_TURNS):
            fault, raw = self._unusable[-1]
            headline = f"The model gave {len(self._unusable)} unusable answers. {fault}"
            return Outcome.blocked(
                "bad_output", headline, f"Its last answer, unchecked, was:\n\n{raw}"
            )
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
