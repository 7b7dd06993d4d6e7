"""The templates in job files. Data is only ever a value, never itself a template."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

from pydantic import AfterValidator, PlainValidator

from matins.bounded.calls import bounded, most_result_bytes
from matins.definitions.rendering import Renderer
from matins.definitions.template_outline import TemplateMistake, is_lone_expression, outline
from matins.errors import OverLimit, TemplateError, suggest

T = TypeVar("T")

# The names that a template may use grow as the run does. These are there from the start.
APPLY_NAMES = ("job", "instance", "vars")
FIRING_NAMES = (*APPLY_NAMES, "owner", "input", "event", "slot", "now", "business_date")
# Most templates only fill in a few values, which is not worth a trip to another process.
_LIGHT = 100


def names_used(value: Any) -> set[str]:
    """The names in a template, or in every template inside some data."""
    return {name for source in _sources(value) for name in outline(source).names}


def keys_used(source: str, name: str) -> set[str]:
    """Each KEY that a template reads as `name.KEY` or `name["KEY"]`."""
    return outline(source).keys.get(name, set())


def check_template(value: T, names: Collection[str]) -> T:
    """Raises TemplateMistake for a template that cannot render, whatever the run."""
    for source in _sources(value):
        for name, line in sorted(outline(source).names.items()):
            if name not in names:
                hint = suggest(name, names)
                if "vars" in names and not hint.endswith("?"):
                    hint += f"; a var is `vars.{name}`"
                raise TemplateMistake(f"unknown name {name!r}; {hint}", source, line)
            if name == "instance" and (keys := outline(source).keys.get(name)):
                why = f"`instance` is the instance's name, as text; a var is `vars.{min(keys)}`"
                raise TemplateMistake(why, source, line)
    return value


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
        if not is_lone_expression(template):
            raise ValueError("expected one expression; write it without {{ }}")
        return str(source)

    return PlainValidator(check, json_schema_input_type=str | bool)


def braced(source: str) -> str:
    return source if source.lstrip().startswith("{{") else f"{{{{ {source} }}}}"


def holds(field: str, source: str, names: Mapping[str, Any]) -> bool:
    return _within_limits(Renderer.truth, field, braced(source), names)


def render(field: str, source: str, names: Mapping[str, Any]) -> str:
    return _within_limits(Renderer.text, field, source, names)


def evaluate(field: str, value: Any, names: Mapping[str, Any]) -> Any:
    """Render each template inside some data, as JSON data. A lone expression keeps its type."""
    return _within_limits(Renderer.data, field, value, names)


def _within_limits(
    make: Callable[[Renderer, str, Any], T], field: str, value: Any, names: Mapping[str, Any]
) -> T:
    sources = tuple(_sources(value))
    try:
        if sum(outline(source).weight for source in sources) <= _LIGHT:
            return make(Renderer(names, most_result_bytes()), field, value)
        used = {name: names[name] for name in names_used(value) if name in names}
        return bounded(make, Renderer(used, most_result_bytes()), field, value, queue=sources)
    except (OverLimit, TemplateMistake) as error:
        raise TemplateError(f"cannot render `{field}`: {error}") from None


def _sources(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _sources(item)
    elif isinstance(value, str) and "{" in value:
        yield value
