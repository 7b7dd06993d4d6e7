"""What a skill's author sees: the decorators, and what a function can return or raise."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    TypeVar,
    overload,
)
from weakref import WeakSet

from matins.context import Context
from matins.durations import parse_duration

if TYPE_CHECKING:
    from concurrent.futures import Future

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
F = TypeVar("F", bound=Callable[..., Any])

# Set for an agent function, and so for each program that it starts.
IN_AGENT = "MATINS_IN_AGENT"
_FRAMEWORKS_CONTEXT = re.compile(r"\bRunContext(Wrapper)?\[|run_context\.Run|\bToolRuntime\b")
Dispatch = Callable[["Skill[..., Any]", tuple[Any, ...], dict[str, Any]], "Future[Any]"]


class SkillError(Exception):
    """Raise this to say "this certainly did not happen". The model sees the message."""


@dataclass(frozen=True)
class Unchanged(Generic[R]):
    """Return this from a write that found nothing to change."""

    value: R | None = None


@dataclass(frozen=True)
class Report:
    """What an agent function returns. The journal decides the verdict.

    Args:
        findings: Each has a `subject`, a `severity` and a `summary`. An empty list is an all-clear.
        output: JSON data, or a pydantic model or a dataclass, for later steps and for callers.
    """

    headline: str
    details: str | None = None
    findings: Sequence[Mapping[str, Any]] | None = None
    output: Any = None


class SkillFunction(Protocol[P, R_co]):
    """What the decorators return."""

    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    def reconcile(self, function: F) -> F: ...


class Skill(Generic[P, R]):
    """A function, and how it is to be treated."""

    # So that a host can find one that another decorator has hidden.
    defined: ClassVar["WeakSet[Skill[..., Any]]"] = WeakSet()
    # While an agent function runs: sends a call to its run.
    dispatch: ClassVar[Dispatch | None] = None

    def __init__(
        self,
        function: Callable[P, R],
        kind: Literal["read", "write", "agent"],
        timeout: str,
        *,
        idempotent: bool = False,
        key: str | None = None,
        key_ttl: str = "1d",
    ) -> None:
        if isinstance(function, str):
            raise TypeError(f'options go by name, as in @skill.{kind}(timeout="10s")')
        if not callable(function):
            raise TypeError(f"put @skill.{kind} directly on the function, below other decorators")
        functools.update_wrapper(self, function)
        self.function = function
        self.name = function.__name__
        self.kind = kind
        self.signature = _WithoutContext.of(function)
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
        if _FRAMEWORKS_CONTEXT.search(str(getattr(function, "__annotations__", ""))):
            raise TypeError(
                f"{self.name} runs in another process, so it cannot take a framework's context. "
                "Give it plain arguments, and call it from a tool that has the context"
            )
        Skill.defined.add(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def as_function(self) -> Any:
        """A real function, and one without `ctx`: frameworks make a tool of nothing else.

        It is not kept here, so that a skill leaves `defined` as soon as its name is rebound.
        """

        def call(*args: Any, **kwargs: Any) -> Any:
            sent = self._send(args, kwargs)
            return sent.result() if sent else self.function(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            from asyncio import wrap_future

            sent = self._send(args, kwargs)
            outcome: Any = wrap_future(sent) if sent else self.function(*args, **kwargs)
            return await outcome

        chosen = call_async if inspect.iscoroutinefunction(self.function) else call
        function: Any = functools.update_wrapper(chosen, self)
        function.reconcile = self.reconcile
        function.__signature__, shown = self.signature, (*self.signature.parameters, "return")
        function.__annotations__ = {k: v for k, v in function.__annotations__.items() if k in shown}
        return function

    def _send(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Future[Any] | None":
        """None where the function is simply to be called."""
        if self.kind == "agent" or IN_AGENT not in os.environ:
            return None
        if Skill.dispatch is None:
            raise RuntimeError(
                f"{self.name} was not called, since nothing here could record it. "
                "Call it from the agent function's own process"
            )
        return Skill.dispatch(self, args, kwargs)

    def reconcile(self, function: F) -> F:
        """Register the read-back: it returns the write's result, or None if it did not happen."""
        if self.kind != "write":
            raise TypeError(f"{self.name} is a read; only a @skill.write has a reconcile function")
        self.reconciler = function
        return function


def is_context(parameter: inspect.Parameter) -> bool:
    return parameter.name == "ctx" or parameter.annotation in (Context, "Context")


class _WithoutContext(inspect.Signature):
    """It still binds a call that has a context, for a decorator that stands above the skill."""

    _whole: inspect.Signature

    @classmethod
    def of(cls, function: Callable[..., Any]) -> inspect.Signature:
        whole = inspect.signature(function)
        rest = [each for each in whole.parameters.values() if not is_context(each)]
        if len(rest) == len(whole.parameters):
            return whole
        shown = cls(rest, return_annotation=whole.return_annotation)
        shown._whole = whole
        return shown

    def bind(self, /, *args: Any, **kwargs: Any) -> inspect.BoundArguments:
        has_one = any(isinstance(each, Context) for each in (*args, *kwargs.values()))
        return (self._whole.bind if has_one else super().bind)(*args, **kwargs)


def _decorate(function: Any, **options: Any) -> Any:
    if function is None:
        return functools.partial(_decorate, **options)
    return Skill(function, **options).as_function()


class _Decorators:
    @overload
    def read(self, function: Callable[P, R], /) -> SkillFunction[P, R]: ...
    @overload
    def read(self, /, *, timeout: str = ...) -> Callable[[Callable[P, R]], SkillFunction[P, R]]: ...
    def read(self, function: Any = None, /, *, timeout: str = "30s") -> Any:
        """Mark a function that only looks. It may be called again after a crash."""
        return _decorate(function, kind="read", timeout=timeout)

    @overload
    def write(self, function: Callable[P, R], /) -> SkillFunction[P, R]: ...
    @overload
    def write(
        self,
        /,
        *,
        timeout: str = ...,
        idempotent: bool = ...,
        key: str | None = ...,
        key_ttl: str = ...,
    ) -> Callable[[Callable[P, R]], SkillFunction[P, R]]: ...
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
        return _decorate(
            function, kind="write", timeout=timeout, idempotent=idempotent, key=key, key_ttl=key_ttl
        )

    @overload
    def agent(self, function: F, /) -> F: ...
    @overload
    def agent(self, /) -> Callable[[F], F]: ...
    def agent(self, function: Any = None, /) -> Any:
        """Mark a function that a job can name as its agent. Its model calls and its calls to
        skills are recorded, and after a crash it starts again and is given their results.
        """
        return _decorate(function, kind="agent", timeout="1s")  # Only the run's limit applies.

    def __call__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("say whether it changes anything: use @skill.read or @skill.write")


skill = _Decorators()
