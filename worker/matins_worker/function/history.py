"""What earlier claims recorded for an agent function, matched to the calls that it makes now. Pure.

A model call is at the position `ID/N`. Any other is at `ID/N.DIGEST`, where the digest is of its
name and arguments. So a step, a write's intent and a question to a person are all found alike.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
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
        intents = {p: write for p, write in intents.items() if p.startswith(prefix)}
        asked = {p: message for p, message in asked.items() if p.startswith(prefix)}
        replies = [step for step in recorded.values() if step.kind == "model"]

        self.turns = sum(reply.retry == retry for reply in replies)
        # What the function has done, or has asked leave to do, and must come to again.
        self.unmatched = dict(_commitments(recorded, intents, asked))
        self._doubted = {step.position: step for step in _before_bad_ends(recorded.values())}
        self.dropped = {
            position
            for position, step in self._doubted.items()
            # A person's "no" stands until an operator retries the run.
            if _is_worth_another_try(step) and not (position in asked and step.retry == retry)
        }
        self._replies = [reply for reply in replies if "answer" in reply.arguments]

        positions = sorted({*recorded, *intents, *asked}, key=self._number_of)
        self._numbers = count(self._number_of(positions[-1]) + 1 if positions else 1)
        self._calls: dict[str, list[str]] = defaultdict(list)
        for position in (p for p in positions if p not in self.dropped):
            self._calls[position.partition(".")[2]].append(position)

    def new_position(self, *call: Any) -> str:
        return f"{self._prefix}{next(self._numbers)}" + (f".{_digest(call)}" if call else "")

    def position_of(self, *call: Any) -> str | None:
        """Of the first such call that has not been matched yet."""
        if not (positions := self._calls[_digest(call)]):
            return None
        self.unmatched.pop(positions[0], None)
        return positions.pop(0)

    def reply_to(self, request: Relayed, order: int | None, *, in_sequence: bool) -> Step | None:
        """`order` counts the function's model calls, and is None for one that overlaps another.

        Unless every call so far has come `in_sequence`, then and now, the order alone could be
        another thread's. So the prompt must also be the same, but for the time.
        """

        def is_in_order(reply: Step) -> bool:
            noted = reply.arguments
            return (
                (noted["order"], noted["outline"]) == (order or 0, request.outline)
                and ((in_sequence and noted["in_sequence"]) or noted["gist"] == request.gist)
                and reply.position not in self._doubted
            )

        exact = [reply for reply in self._replies if reply.arguments["request"] == request.digest]
        if not (found := exact or [*filter(is_in_order, self._replies)]):
            return None
        self._replies.remove(found[0])
        return found[0]

    def _number_of(self, position: str) -> int:
        return int(position.removeprefix(self._prefix).partition(".")[0])


def _commitments(
    recorded: Mapping[str, Step], intents: Mapping[str, Write], asked: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """The position of each, and what to call it. Of two for one position, the later is better."""
    for position, message in asked.items():
        if position not in recorded:
            yield position, f"the question {message!r}"
    for position, write in intents.items():
        if write.state in _MAY_HAVE_HAPPENED:
            yield position, f"its earlier call to {write.skill}"
    for position, step in recorded.items():
        if step.is_fresh_write:
            yield position, f"its earlier call to {step.name}"


def _before_bad_ends(steps: Iterable[Step]) -> Iterator[Step]:
    """Where the function ended badly: its first failed call since it last wrote, and all after.

    To give those back would only lead to the same end.
    """
    since: list[Step] = []
    for step in steps:
        if _is_a_bad_end(step):
            yield from since
            since = []
        elif step.is_fresh_write:
            since = []
        elif since or _is_worth_another_try(step):
            since.append(step)


def _is_a_bad_end(step: Step) -> bool:
    """A refused call is of the same kind, but has a digest."""
    return step.kind == "call" and "." not in step.position


def _is_worth_another_try(step: Step) -> bool:
    return step.kind != "model" and step.status == "error" and not step.failed_partway


def _digest(call: Any) -> str:
    """In decimal, since the part of a position after its dot is read as a number."""
    digest = hashlib.sha256(json.dumps(call, sort_keys=True).encode()).digest()
    return str(int.from_bytes(digest[:7]))
