"""What earlier claims recorded for an agent function, matched to the calls that it makes now. Pure.

A model call is at the position `ID/N`. Any other is at `ID/N.DIGEST`, where the digest is of its
name and arguments. So a step, a write's intent and a question to a person are all found alike.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from matins.db.execution.steps import Step
from matins.db.execution.writes import Write
from matins_worker.model.relayed import Relayed

_MAY_HAVE_HAPPENED = ("pending", "done", "failed")


class History:
    """Only one thread may use it."""

    def __init__(
        self,
        prefix: str,
        steps: Iterable[Step],
        intents: Mapping[str, Write],
        asked: Mapping[str, str],
        retry: int,
    ) -> None:
        """`asked` has the message of each question, by its position."""
        self._prefix = prefix
        recorded = {step.position: step for step in steps if step.position.startswith(prefix)}
        begun = {p: write for p, write in intents.items() if p.startswith(prefix)}
        asked = {p: message for p, message in asked.items() if p.startswith(prefix)}
        positions = sorted({*recorded, *begun, *asked}, key=self._number_of)
        self._numbers = count(self._number_of(positions[-1]) + 1 if positions else 1)

        doubted = [*_from_each_failure([*recorded.values()])]
        self._doubted = {step.position for step in doubted}
        # A person's "no" stands until an operator retries the run.
        refused = {s.position for s in doubted if s.position in asked and s.retry == retry}
        self.dropped = {s.position for s in doubted if _is_worth_another_try(s)} - refused
        self._replies = [s for s in recorded.values() if s.kind == "model" and _noted(s, "answer")]
        self._calls: dict[str, list[str]] = defaultdict(list)
        for position in (p for p in positions if p not in self.dropped):
            self._calls[position.partition(".")[2]].append(position)

        # What the function has done, or has asked leave to do, and must come to again.
        self.unmatched = {p: f"the question {m!r}" for p, m in asked.items() if p not in recorded}
        for position, write in begun.items():
            if write.state in _MAY_HAVE_HAPPENED:
                self.unmatched[position] = f"its earlier call to {write.skill}"
        for position, step in recorded.items():
            if step.is_fresh_write:
                self.unmatched[position] = f"its earlier call to {step.name}"

    def new_position(self, *call: Any) -> str:
        return f"{self._prefix}{next(self._numbers)}" + (f".{_digest(call)}" if call else "")

    def position_of(self, *call: Any) -> str | None:
        """Of the first such call that has not been matched yet."""
        if not (positions := self._calls[_digest(call)]):
            return None
        self.unmatched.pop(positions[0], None)
        return positions.pop(0)

    def reply_to(self, request: Relayed, order: int | None) -> Step | None:
        """`order` counts the function's model calls. It is None for one that overlaps another."""
        replies = [s for s in self._replies if _noted(s, "request") == request.digest] or [
            step
            for step in self._replies
            if order and step.position not in self._doubted
            if (_noted(step, "order"), _noted(step, "outline")) == (order, request.outline)
        ]
        if not replies:
            return None
        self._replies.remove(replies[0])
        return replies[0]

    def _number_of(self, position: str) -> int:
        return int(position.removeprefix(self._prefix).partition(".")[0])


def _from_each_failure(steps: Sequence[Step]) -> Iterator[Step]:
    """Where the function ended badly: its first failed call since it last wrote, and all after.

    To give those back would only lead to the same end.
    """
    since: list[Step] = []
    for step in steps:
        if step.kind == "call" and "." not in step.position:
            yield from since
            since = []
        elif step.is_fresh_write:
            since = []
        elif since or _is_worth_another_try(step):
            since.append(step)


def _is_worth_another_try(step: Step) -> bool:
    return step.kind != "model" and step.status == "error" and not step.failed_partway


def _noted(reply: Step, name: str) -> Any:
    return reply.arguments.get(name)


def _digest(call: Any) -> str:
    """In decimal, since the part of a position after its dot is read as a number."""
    return str(
        int.from_bytes(hashlib.sha256(json.dumps(call, sort_keys=True).encode()).digest()[:7])
    )
