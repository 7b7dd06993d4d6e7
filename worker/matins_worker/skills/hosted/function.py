"""Runs an agent function in its host. What it calls is sent to its run, in the worker."""

import asyncio
import inspect
import os
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import fields
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, partial
from typing import Any, NoReturn, get_type_hints
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from matins import Context, Report, SkillError, Unchanged
from matins.context import Window
from matins.payloads import encode_json
from matins.skills import IN_AGENT, Skill
from matins_worker.skills.hosted import model_endpoint  # noqa: F401  So that it is preloaded.
from matins_worker.skills.hosted.channel import Channel, Log
from matins_worker.skills.hosted.results import finished, storable
from matins_worker.skills.protocol import Op, Reply

# `ctx.step` gives these back as what they were. A datetime is a date too, so it comes first.
_KEPT_TYPES = {kind.__name__: kind for kind in (datetime, date, time, timedelta, UUID, Decimal)}


def run_function(
    function: Callable[[Context], Any],
    given: dict[str, Any],
    channel: Channel,
    log: Log,
    limits: dict[str, int],
) -> Reply:
    """Raises what the function raises."""
    run, zone = _Run(channel, limits), ZoneInfo(given.pop("zone"))

    def moment(text: str) -> datetime:
        return datetime.fromisoformat(text).astimezone(zone)

    given["slot"] = given["slot"] and moment(given["slot"])
    given["window"] = Window(*map(moment, given["window"]))
    ctx = Context(
        **given,
        log=log,
        _step=run.step,
        _call=lambda name, arguments: run.call("by name", name, arguments).result(),
        _forget=partial(_only_in_a_skill, "forget"),
        _unhandled=partial(_only_in_a_skill, "only_new"),
    )
    channel.take_answers()
    os.environ[IN_AGENT], Skill.dispatch = "1", run.dispatch
    returned = finished(function(ctx))
    try:
        return Reply("ok", run.as_data(vars(_as_report(returned))))
    except ValueError as error:
        return Reply("refused", message=str(error))


def _as_report(returned: Any) -> Report:
    match returned:
        case Report():
            return returned
        case str():
            return Report(returned)
        case {"headline": _} if returned.keys() <= {field.name for field in fields(Report)}:
            return Report(**returned)
    return Report("", output=returned)


class _Run:
    def __init__(self, channel: Channel, limits: dict[str, int]) -> None:
        self._channel = channel
        self._limits = limits

    def dispatch(
        self, skill: Skill[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Future[Any]:
        """The skill is given a `ctx` of its own, so any that is passed is dropped."""
        args = tuple(each for each in args if not isinstance(each, Context))
        kwargs = {name: each for name, each in kwargs.items() if not isinstance(each, Context)}
        # Not all of them: the job may pin the rest.
        bound = skill.signature.bind_partial(*args, **kwargs)
        return self.call("skill", skill.name, bound.arguments, partial(_as_returned, skill))

    def call(
        self,
        op: Op,
        name: str,
        arguments: dict[str, Any],
        read: Callable[[dict[str, Any]], Any] = lambda answer: answer["value"],
    ) -> Future[Any]:
        result: Future[Any] = Future()
        result.set_running_or_notify_cancel()

        def settle(sent: Future[dict[str, Any]]) -> None:
            if "error" in (answer := sent.result()):
                result.set_exception(SkillError(answer["error"]))
            else:
                result.set_result(read(answer))

        try:
            data = self.as_data(arguments)
        except ValueError as error:
            raise SkillError(f"{name} was not called: its arguments are refused: {error}") from None
        self._channel.call(op, name, data).add_done_callback(settle)
        return result

    def step(self, name: str, function: Callable[[], Any]) -> Any:
        if not callable(function):
            raise TypeError(f"ctx.step takes a function, as in ctx.step({name!r}, lambda: ...)")
        if inspect.iscoroutinefunction(function):
            return self._step_async(name, function)
        answer = self._channel.call("recall", name).result()
        return _restored(answer or self._record(name, function()).result())

    async def _step_async(self, name: str, function: Callable[[], Any]) -> Any:
        answer = await asyncio.wrap_future(self._channel.call("recall", name))
        return _restored(answer or await asyncio.wrap_future(self._record(name, await function())))

    def _record(self, name: str, value: Any) -> Future[dict[str, Any]]:
        kind = next((key for key, kind in _KEPT_TYPES.items() if isinstance(value, kind)), None)
        try:
            return self._channel.call("record", name, {"value": self.as_data(value), "type": kind})
        except ValueError as error:
            raise ValueError(f"ctx.step({name!r}) cannot record its value: {error}") from None

    def as_data(self, value: Any) -> Any:
        data, files = storable(value, **self._limits)
        if files:
            raise ValueError("only a skill can return a File")
        return data


def _as_returned(skill: Skill[..., Any], answer: dict[str, Any]) -> Any:
    """Of the type that the skill declares, where the stored JSON can be read as that."""
    if answer["status"] == "unchanged":
        return Unchanged(answer["value"])
    with suppress(Exception):
        return _return_type(skill).validate_json(encode_json(answer["value"]), strict=True)
    return answer["value"]


@cache
def _return_type(skill: Skill[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(skill.as_function()).get("return", Any))


def _restored(answer: dict[str, Any]) -> Any:
    """The first time too, so that a resumed function is given nothing different."""
    kind = _KEPT_TYPES.get(answer["type"])
    return TypeAdapter(kind).validate_python(answer["value"]) if kind else answer["value"]


def _only_in_a_skill(name: str, *_: object) -> NoReturn:
    raise RuntimeError(f"ctx.{name} works in a @skill.read or a @skill.write; call it there")
