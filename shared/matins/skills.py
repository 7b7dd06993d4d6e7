"""What a skill's author sees: the decorators, the context and the two special outcomes."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, ParamSpec, TypeVar, overload
from weakref import WeakSet

from matins import item_ids
from matins.durations import parse_duration

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


class SkillError(Exception):
    """Raise this to say "this certainly did not happen". The model sees the message."""


@dataclass(frozen=True)
class Unchanged(Generic[R]):
    """Return this from a write that found nothing to change."""

    value: R | None = None


def _default_log() -> Any:
    import structlog

    return structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class Context:
    """Given to a skill that has a `ctx` parameter. `Context()` is enough for a unit test."""

    idempotency_key: str = "test"
    run_id: str = "test"
    job: str = "test"
    trace_id: str = "test"
    log: Any = field(default_factory=_default_log)
    _forget: Callable[[str], None] = field(default=lambda key: None, repr=False)
    _unhandled: Callable[[list[str], float, int | None], list[str]] = field(
        default=lambda digests, seconds, limit: digests[:limit], repr=False
    )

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


class Skill(Generic[P, R]):
    """A decorated function. Calling it directly just calls the function."""

    # So that a host can find one that another decorator has hidden.
    defined: ClassVar["WeakSet[Skill[..., Any]]"] = WeakSet()

    def __init__(
        self,
        function: Callable[P, R],
        kind: Literal["read", "write"],
        timeout: str,
        *,
        idempotent: bool = False,
        key: str | None = None,
        key_ttl: str = "1d",
    ) -> None:
        if not callable(function):
            raise TypeError(f'options go by name, as in @skill.{kind}(timeout="10s")')
        functools.update_wrapper(self, function)
        self.function = function
        self.name = function.__name__
        self.kind = kind
        self.timeout = parse_duration(timeout)
        self.idempotent = idempotent
        self.key = key
        self.key_ttl = parse_duration(key_ttl)
        self.reconciler: Callable[..., Any] | None = None
        if not self.timeout:
            raise ValueError(f"the timeout of {self.name} must be more than zero")
        # Model providers refuse any other tool name.
        if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", self.name):
            raise ValueError(f"name the skill {self.name!r} with up to 64 of A-Z, a-z, 0-9 and _")
        Skill.defined.add(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def reconcile(self, function: F) -> F:
        """Register the read-back: it returns the write's result, or None if it did not happen."""
        if self.kind != "write":
            raise TypeError(f"{self.name} is a read; only a @skill.write has a reconcile function")
        self.reconciler = function
        return function


class _Decorators:
    @overload
    def read(self, function: Callable[P, R], /) -> Skill[P, R]: ...
    @overload
    def read(self, /, *, timeout: str = ...) -> Callable[[Callable[P, R]], Skill[P, R]]: ...
    def read(self, function: Any = None, /, *, timeout: str = "30s") -> Any:
        """Mark a function that only looks. It may be called again after a crash."""
        decorate = functools.partial(Skill, kind="read", timeout=timeout)
        return decorate if function is None else decorate(function)

    @overload
    def write(self, function: Callable[P, R], /) -> Skill[P, R]: ...
    @overload
    def write(
        self,
        /,
        *,
        timeout: str = ...,
        idempotent: bool = ...,
        key: str | None = ...,
        key_ttl: str = ...,
    ) -> Callable[[Callable[P, R]], Skill[P, R]]: ...
    def write(
        self,
        function: Any = None,
        /,
        *,
        timeout: str = "30s",
        idempotent: bool = False,
        key: str | None = None,
        key_ttl: str = "1d",
    ) -> Any:
        """Mark a function that changes the world. It is never repeated blindly.

        Args:
            timeout: How long one call may take before its process is killed.
            idempotent: The receiver drops a repeat of `ctx.idempotency_key`, so a call whose
                outcome is unknown can be sent again.
            key: A format string over the arguments. The job writes each key once per `key_ttl`.
            key_ttl: How long a key stays written, unless `ctx.forget` frees it.
        """
        decorate = functools.partial(
            Skill, kind="write", timeout=timeout, idempotent=idempotent, key=key, key_ttl=key_ttl
        )
        return decorate if function is None else decorate(function)

    def __call__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("say whether it changes anything: use @skill.read or @skill.write")


skill = _Decorators()
