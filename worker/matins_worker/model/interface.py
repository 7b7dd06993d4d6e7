"""A Model turns one request into one reply. `Provider` is the real one, and the rest wrap it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from matins.db.execution.steps import NewStep
from matins_worker.model.constraint import Constraint
from matins_worker.model.conversation import Conversation
from matins_worker.model.replies import Reply


@dataclass(frozen=True)
class Request:
    conversation: Conversation
    # Given where only a tool call will do. It is called if the model turns out to need it.
    constraint: Callable[[], Constraint] | None = None
    # Given where output is structured. Each bad one so far raises the temperature.
    bad_outputs: int | None = None
    # A wrapper may lower these from the model's own.
    max_tokens: int | None = None
    timeout: float = math.inf
    window: int | None = None
    traceparent: str | None = None


class Model(Protocol):
    def complete(self, request: Request) -> Reply:
        """Raises ModelError."""


class Models(Protocol):
    """The entries of `models`, as one run may use them."""

    def complete(self, name: str, request: Request) -> NewStep:
        """Raises ModelError, or Stop at a limit."""

    def has(self, name: str) -> bool: ...

    def stop_if_overspent(self) -> None:
        """Call this before acting on any reply, new or recorded."""
