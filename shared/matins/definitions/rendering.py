"""Sandboxed Jinja, with no limit on its time. `templates` decides where it may run."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.environment import TemplateExpression
from jinja2.sandbox import ImmutableSandboxedEnvironment

from matins.errors import TemplateError, describe
from matins.payloads import format_bytes


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # `input.items` means the key, not dict's method.
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


def _as_text(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=lambda item: str(_as_text(item)))
    if callable(value) and not isinstance(value, jinja2.Undefined):
        # `input.items` with no such key would otherwise print a method's address.
        raise jinja2.UndefinedError(f"there is no value named {value.__name__!r}")
    return value


def _shard(value: Any, among: Any) -> Any:
    """One of a list, or of 0 to N - 1. By rendezvous hashing, so a new choice takes only its
    own share of the values, and no other value moves.
    """
    choices = range(among) if isinstance(among, int) else among
    if isinstance(choices, str) or not choices:
        raise ValueError("`shard` takes a list or a count, as in shard(4)")
    text = str(_as_text(value))
    return max(choices, key=lambda choice: hashlib.sha256(f"{choice} {text}".encode()).digest())


environment = _Environment(undefined=jinja2.StrictUndefined, finalize=_as_text)
environment.filters["shard"] = _shard
_compile = lru_cache(maxsize=1024)(environment.from_string)


class Renderer:
    """For one field of a job. All that it makes counts against `most_chars`."""

    def __init__(self, names: Mapping[str, Any], most_chars: int) -> None:
        self._names = names
        self._most_chars, self._chars = most_chars, 0

    def text(self, field: str, source: str) -> str:
        with _blame(field):
            return "".join(self._counted(field, t) for t in _compile(source).generate(self._names))

    def truth(self, field: str, source: str) -> bool:
        with _blame(field):
            expression = _lone_expression(source)
            return bool(expression and expression(self._names))

    def data(self, field: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.data(f"{field}.{key}", item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.data(field, item) for item in value]
        if not isinstance(value, str):
            return value
        with _blame(field):
            if expression := _lone_expression(value):
                found = expression(self._names)
                text = json.dumps(found, default=_as_data, allow_nan=False, ensure_ascii=False)
                return json.loads(self._counted(field, text))
        return self.text(field, value)

    def _counted(self, field: str, text: str) -> str:
        self._chars += len(text)
        if self._chars > self._most_chars:
            limit = format_bytes(self._most_chars)
            raise TemplateError(f"cannot render `{field}`: its result is over the limit of {limit}")
        return text


def inside_lone_expression(source: str) -> str | None:
    text = source.strip()
    if text.startswith("{{") and text.endswith("}}"):
        match environment.parse(text).body:
            case [nodes.Output(nodes=[_])]:
                return text[2:-2].removeprefix("-").removesuffix("-")
    return None


@lru_cache(maxsize=1024)
def _lone_expression(source: str) -> TemplateExpression | None:
    inside = inside_lone_expression(source)
    return environment.compile_expression(inside, undefined_to_none=False) if inside else None


def _as_data(value: Any) -> Any:
    # Iterating an undefined value raises the error that names it.
    return list(value) if isinstance(value, Iterable) else str(_as_text(value))


@contextmanager
def _blame(field: str) -> Iterator[None]:
    try:
        yield
    except (TemplateError, MemoryError):
        raise
    except Exception as error:  # A template can raise anything: `{{ 1 / 0 }}`.
        raise TemplateError(f"cannot render `{field}`: {describe(error)}") from error
