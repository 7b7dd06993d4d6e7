"""The `ctx` that a skill or an agent function is given."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from matins import item_ids
from matins.durations import parse_duration

R = TypeVar("R")


@dataclass(frozen=True)
class Window:
    """The time that a run covers. As in a template, `window["start"]` works too."""

    start: datetime
    end: datetime

    def __getitem__(self, name: str) -> datetime:
        return {"start": self.start, "end": self.end}[name]


def _outside_a_run(name: str, arguments: dict[str, Any]) -> Any:
    raise RuntimeError(f"ctx.call({name!r}) works only in an agent function, during a run")


def _default_log() -> Any:
    import structlog

    return structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class Context:
    """Given to a function that has a `ctx` parameter. `Context()` is enough for a unit test."""

    idempotency_key: str = "test"
    run_id: str = "test"
    job: str = "test"
    trace_id: str = "test"
    traceparent: str | None = None  # W3C's header, for the requests that it makes.
    log: Any = field(default_factory=_default_log)

    # Only an agent function's has these filled in.
    goal: str = ""
    instance: str | None = None
    vars: dict[str, Any] = field(default_factory=dict)
    input: Any = field(default_factory=dict)
    slot: datetime | None = None
    window: Window | None = None
    memory: dict[str, Any] = field(default_factory=dict)
    findings: list[dict[str, Any]] = field(default_factory=list)
    steps: dict[str, Any] = field(default_factory=dict)
    item: Any = None
    feedback: Any = None

    _step: Callable[[str, Callable[[], Any]], Any] = field(
        default=lambda name, function: function(), repr=False
    )
    _call: Callable[[str, dict[str, Any]], Any] = field(default=_outside_a_run, repr=False)
    _forget: Callable[[str], None] = field(default=lambda key: None, repr=False)
    _unhandled: Callable[[list[str], float, int | None], list[str]] = field(
        default=lambda digests, seconds, limit: digests[:limit], repr=False
    )

    def step(self, name: str, function: Callable[[], R]) -> R:
        """Record what `function` returns. A resumed agent function gets that, and skips it."""
        value: R = self._step(name, function)
        return value

    def call(self, skill: str, /, **arguments: Any) -> Any:
        """From an agent function, call one of the job's skills that is not a Python function."""
        return self._call(skill, arguments)

    def only_new(
        self,
        items: Iterable[R],
        id: str | Callable[[R], object] | None = None,
        *,
        expires: str = item_ids.DEFAULT_EXPIRY,
        limit: int | None = None,
    ) -> list[R]:
        """The items that the job has not handled. They count as handled if this run succeeds.

        Args:
            id: An item's key or attribute, or a function of it. By default it is its own id.
            expires: How long an id is kept after it was last seen.
            limit: The most to return. The others stay new, for a later run.
        """
        seconds = parse_duration(expires).total_seconds()
        if not seconds or (limit is not None and limit < 1):
            raise ValueError("`expires` and `limit` must be more than zero")
        listed = list(items)
        ids = [_id_of(item, id) for item in listed]
        return item_ids.only_new(listed, ids, lambda new: self._unhandled(new, seconds, limit))

    def forget(self, key: str) -> None:
        """Free one of this job's write keys, so that the next call with it writes again."""
        self._forget(key)


def _id_of(item: Any, id: str | Callable[[Any], object] | None) -> object:
    if isinstance(id, str):
        return item[id] if isinstance(item, Mapping) else getattr(item, id)
    return id(item) if id else item
