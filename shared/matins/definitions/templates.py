"""Sandboxed Jinja for job files. Data is only ever a value, never itself a template."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from functools import lru_cache, partial
from typing import Any, TypeVar

import jinja2
from jinja2 import meta, nodes
from jinja2.environment import TemplateExpression
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import AfterValidator, PlainValidator

from matins.errors import TemplateError, describe, suggest

T = TypeVar("T")

# The names that a template may use grow as the run does. These are there from the start.
FIRING_NAMES = ("job", "owner", "input", "event", "slot", "now", "business_date")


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


_environment = _Environment(undefined=jinja2.StrictUndefined, finalize=_as_text)
_compile = lru_cache(maxsize=1024)(_environment.from_string)


def names_used(value: Any) -> set[str]:
    """The names in a template, or in every template inside some data."""
    if isinstance(value, str):
        return set(_names_in(value))
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return {name for item in items for name in names_used(item)}
    return set()


@lru_cache(maxsize=1024)
def _names_in(source: str) -> set[str]:
    return meta.find_undeclared_variables(_environment.parse(source))


def keys_used(source: str, name: str) -> set[str]:
    """Each KEY that a template reads as `name.KEY` or `name["KEY"]`."""
    tree = _environment.parse(source)
    methods = [call.node for call in tree.find_all(nodes.Call)]
    found = set()
    for node in tree.find_all((nodes.Getattr, nodes.Getitem)):
        match node:
            case nodes.Getattr(node=nodes.Name(name=base), attr=key) if node not in methods:
                found |= {key} if base == name else set()
            case nodes.Getitem(node=nodes.Name(name=base), arg=nodes.Const(value=str(key))):
                found |= {key} if base == name else set()
    return found if name in meta.find_undeclared_variables(tree) else set()


def check_template(source: T, names: Collection[str]) -> T:
    """Raises ValueError for a template that cannot render, whatever the run."""
    try:
        used = names_used(source)
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"not a valid template: {error.message}") from None
    if unknown := sorted(used - set(names)):
        raise ValueError(f"unknown name {unknown[0]!r}; {suggest(unknown[0], names)}")
    return source


def using(names: Collection[str]) -> AfterValidator:
    """For a field that holds a template, or data with templates in it."""
    return AfterValidator(partial(check_template, names=names))


def expression_using(names: Collection[str]) -> PlainValidator:
    """For a field that holds one expression, with or without its {{ }}."""

    def check(source: object) -> str:
        if not isinstance(source, str | bool):
            raise ValueError('expected an expression, such as input.branch == "main"')
        template = check_template(braced(str(source)), names)
        # Text with an expression in it would always be true.
        if not _lone_expression(template):
            raise ValueError("expected one expression; write it without {{ }}")
        return str(source)

    return PlainValidator(check, json_schema_input_type=str | bool)


def holds(field: str, source: str, names: Mapping[str, Any]) -> bool:
    with _blame(field):
        expression = _lone_expression(braced(source))
        return bool(expression and expression(names))


def braced(source: str) -> str:
    return source if source.lstrip().startswith("{{") else f"{{{{ {source} }}}}"


def render(field: str, source: str, names: Mapping[str, Any]) -> str:
    with _blame(field):
        return _compile(source).render(names)


def evaluate(field: str, value: Any, names: Mapping[str, Any]) -> Any:
    """Render each template inside some data, as JSON data. A lone expression keeps its type."""
    if isinstance(value, dict):
        return {key: evaluate(f"{field}.{key}", item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [evaluate(field, item, names) for item in value]
    if not isinstance(value, str):
        return value
    with _blame(field):
        if expression := _lone_expression(value):
            return json.loads(json.dumps(expression(names), default=_as_data, allow_nan=False))
    return render(field, value, names)


@lru_cache(maxsize=1024)
def _lone_expression(source: str) -> TemplateExpression | None:
    text = source.strip()
    match _environment.parse(text).body:
        case [nodes.Output(nodes=[_])] if text.startswith("{{") and text.endswith("}}"):
            inside = text[2:-2].removeprefix("-").removesuffix("-")
            return _environment.compile_expression(inside, undefined_to_none=False)
    return None


def _as_data(value: Any) -> Any:
    # Iterating an undefined value raises the error that names it.
    return list(value) if isinstance(value, Iterable) else str(_as_text(value))


@contextmanager
def _blame(field: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A template can raise anything: `{{ 1 / 0 }}`.
        raise TemplateError(f"cannot render `{field}`: {describe(error)}") from error
