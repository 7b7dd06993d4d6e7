"""`vars`: the values that a job's templates see, and the settings that they are filled into."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo
from pydantic_core import to_jsonable_python

from matins.definitions.template_outline import TemplateMistake, outline
from matins.definitions.templates import APPLY_NAMES, check_template, evaluate, names_used
from matins.definitions.yaml_tree import Location
from matins.errors import TemplateError, suggest
from matins.redaction import looks_secret

_SHORTEST_SECRET = 8
NOT_FOR_SECRETS = (
    "it holds a secret, and `vars` are stored with the job. Give the name of the variable that has "
    "the secret, and list that in `secrets`"
)


def _at(*places: str) -> re.Pattern[str]:
    """Matches these and all that is under them. A `*` stands for one key or index."""
    return re.compile("|".join(re.escape(f"{p}.").replace(r"\*", "[^.]+") for p in places))


_APPROVALS = ("agent.approval", "steps.*.approval", "steps.*.agent.approval")
# These are no templates of a run. They get their values once, as the job is applied.
_SETTINGS = _at(
    *("description", "tags", "enabled", "owner", "review_by", "timezone", "calendar", "triggers"),
    *("business_date", "overlap", "missed", "priority", "deadline", "limits", "secrets", "lane"),
    *("notify.to", "notify.problems_to", "notify.when", "notify.remind", "notify.escalate"),
    *("agent.model", "steps.*.agent.model", "steps.*.ask.model", "steps.*.lane"),
    *("steps.*.notify.to", "memory.initial"),
    *(f"{place}.{key}" for place in _APPROVALS for key in ("to", "approvers")),
)
# In any other setting, text with {{ in it may be meant as it stands.
_ONLY_OF_VARS = _at("secrets", "triggers.*.input")
_ANY_TEXT = _at("memory.initial")
_OF_A_RUN = _at("triggers.*.if")
_QUERY = _at("triggers.*.table.query")


def _check_value(value: Any, info: ValidationInfo) -> Any:
    """One that was stored has been checked."""
    value = to_jsonable_python(value)
    if info.context and any(map(looks_secret, _texts(value))):
        raise ValueError(NOT_FOR_SECRETS)
    return value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


Vars = dict[str, Annotated[Any, AfterValidator(_check_value)]]


def holding_secrets(values: Mapping[str, Any], secrets: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each var that holds one of the `secrets`, with the name of that one's variable."""
    return [
        (key, variable)
        for key, value in values.items()
        for variable, secret in secrets.items()
        if len(secret) >= _SHORTEST_SECRET
        and any(secret in t for t in (*_texts(value), str(value)))
    ]


def typed(text: str) -> Any:
    """A number or a truth value, where that reads back as the very same text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number in (int, float) if re.fullmatch(r"-?[0-9.]{1,15}", text) else ():
        with suppress(ValueError):
            if str(number(text)) == text:
                return number(text)
    return text


@dataclass(frozen=True)
class Use:
    """Which of the vars some templates read."""

    keys: set[str]
    optional: set[str]
    whole: bool  # There is no telling which.

    @classmethod
    def of(cls, templates: Iterable[str]) -> "Use":
        outlines = [*map(outline, templates)]
        return cls(
            {key for each in outlines for key in each.keys.get("vars", ())},
            {key for each in outlines for name, key in each.optional if name == "vars"},
            any("vars" in each.whole for each in outlines),
        )

    def __contains__(self, key: str) -> bool:
        return self.whole or key in self.keys


def unknown_var(key: str, known: Iterable[str]) -> str:
    hint = "the instance's name is `instance`" if key == "name" else suggest(key, known)
    return f"there is no var {key!r}; {hint}"


class Filler:
    """Fills a job's settings in, for one of its instances."""

    def __init__(self, job: str, instance: str | None, values: Mapping[str, Any]) -> None:
        self._names = {"job": job, "instance": instance, "vars": values}
        self._values = values
        self.templates: list[str] = []  # Those that it has filled in.

    def __call__(self, text: str, at: Location) -> Any:
        """Raises ValueError."""
        if "{" not in text or not self._is_due(text, place := ".".join(map(str, at)) + "."):
            return text
        field = ".".join(part for part in at if isinstance(part, str))
        if _QUERY.match(place):
            raise ValueError(f"{field}: `vars` are not put into SQL; choose the rows with `if`")
        try:
            use = Use.of([check_template(text, APPLY_NAMES)])
            if not self._names["instance"] and "instance" in names_used(text):
                raise ValueError(f"{field}: it uses `instance`, and the job has no `instances`")
            for key in sorted(use.keys - use.optional - self._values.keys()):
                raise ValueError(f"{field}: {unknown_var(key, self._values)}")
            value = evaluate(field, text, self._names)
        except TemplateMistake as mistake:
            raise ValueError(f"{field} is fixed at `matins apply`: {mistake}") from None
        except TemplateError as error:
            raise ValueError(str(error)) from None
        if at[-1] == "lane" and "{" in str(value):  # Or it would be rendered again.
            raise ValueError(f"{field}: {value!r} is not the name of a lane")
        self.templates.append(text)
        return value

    def _is_due(self, text: str, place: str) -> bool:
        if not _SETTINGS.match(place) or _OF_A_RUN.match(place):
            return False
        if _ONLY_OF_VARS.match(place):
            return "{{" in text or "{%" in text
        try:
            used = names_used(text)
        except TemplateMistake:
            return False
        if place.endswith("lane."):  # One that uses more is rendered for each run.
            return bool(used) and used <= {*APPLY_NAMES}
        names = {"vars", "instance"}
        return any(self._names[n] or not _ANY_TEXT.match(place) for n in used & names)
