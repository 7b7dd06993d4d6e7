"""Sandboxed Jinja for job files. Data is only ever a value, never itself a template."""

import json
from collections.abc import Collection, Mapping
from datetime import date
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from matins.errors import TemplateError, describe, suggest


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


def check_template(source: str, names: Collection[str]) -> str:
    """Raises ValueError for a template that cannot render, whatever the run."""
    try:
        used = meta.find_undeclared_variables(_environment.parse(source))
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"not a valid template: {error.message}") from None
    if unknown := sorted(used - set(names)):
        raise ValueError(f"unknown name {unknown[0]!r}; {suggest(unknown[0], names)}")
    return source


def render(field: str, source: str, names: Mapping[str, Any]) -> str:
    try:
        return _compile(source).render(names)
    except Exception as error:  # A template can raise anything: `{{ 1 / 0 }}`.
        raise TemplateError(f"cannot render `{field}`: {describe(error)}") from error
