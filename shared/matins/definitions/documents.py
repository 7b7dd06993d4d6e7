"""Reads a YAML file into a pydantic model, and blames each mistake on its line."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from matins.bounded.calls import bounded
from matins.definitions.template_outline import TemplateMistake
from matins.definitions.yaml_tree import (
    WIDE_COLON,
    WIDE_COLON_ADVICE,
    Location,
    Tree,
    YamlMistake,
    parse,
)
from matins.durations import DURATION_PATTERN, format_duration, parse_duration
from matins.errors import InvalidWorkspace, OverLimit, Problem, suggest
from matins.payloads import format_bytes
from matins.settings import Settings

Faults = Iterator[tuple[Location, str]]
M = TypeVar("M", bound="Section")
# With its aliases, or its includes, a file may be this many times the largest one.
MOST_EXPANSION = 4
_SMALL_FILE = 16_000  # However it is written, this much is quickly parsed.
_CHARS_A_SECOND = 40_000  # Well under the parser's usual pace.
_MOST_PROBLEMS = 100
_SALVAGE_ROUNDS = 6
_FILLER = "?"


def _positive(duration: timedelta) -> timedelta:
    if not duration:
        raise ValueError("must be more than zero")
    return duration


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_DurationText = Annotated[str, StringConstraints(pattern=DURATION_PATTERN)] | Literal[0]
Duration = Annotated[
    timedelta,
    PlainValidator(parse_duration, json_schema_input_type=_DurationText),
    PlainSerializer(format_duration),
]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]


def short_for(key: str, section: Any) -> BeforeValidator:
    """Lets `name` stand for `{key: name}`."""
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, str | int) else value,
        json_schema_input_type=str | section,
    )


def one_or_more(item: Any) -> BeforeValidator:
    """Lets `a` stand for `[a]`."""
    return BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=item | list[item],
    )


class Section(BaseModel):
    """A mapping in a file. Unknown keys are errors, and a key with no value counts as absent."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, serialize_by_alias=True
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None or k not in cls.key_names()}

    @classmethod
    def key_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]


def read_text(path: Path, settings: Settings) -> str:
    """Raises InvalidWorkspace."""
    try:
        if path.stat().st_size <= settings.max_file_bytes:
            return path.read_text(encoding="utf-8-sig")
        why = f"the file is larger than the limit of {format_bytes(settings.max_file_bytes)}"
    except UnicodeDecodeError:
        why = "the file is not UTF-8 text; save it as UTF-8"
    except OSError as error:
        why = f"cannot read the file: {error.strerror}"
    raise InvalidWorkspace(Problem(str(path.relative_to(settings.root)), None, why))


class Document:
    """One parsed file, or `text` in its place. Its constructor raises InvalidWorkspace."""

    def __init__(self, path: Path, settings: Settings, text: str | None = None) -> None:
        self.file = str(path.relative_to(settings.root))
        # The top-level keys under which `read` found a mistake.
        self.flawed: set[str | int] = set()
        self.text = read_text(path, settings) if text is None else text
        self.tree = self._parse(settings)

    def problem(self, at: Location, message: str) -> Problem:
        while at not in self.tree.lines:
            at = at[:-1]
        return Problem(self.file, self.tree.lines[at], message)

    def read(
        self,
        model: type[M],
        *,
        expand: Callable[[str, Location], Any] = lambda text, at: text,
        context: object = None,
        keys: Callable[[str], bool] = lambda key: True,
    ) -> tuple[M | None, list[Problem]]:
        """Every mistake, and what is left without them, so that it can be checked for more.

        `expand` rewrites each string first, and may raise ValueError. `keys` chooses among the
        top-level keys.
        """
        problems: list[Problem] = []
        unexpanded: list[Location] = []

        def walk(value: Any, at: Location) -> Any:
            if isinstance(value, dict):
                chosen = (key for key in value if at or keys(key))
                return {str(key): walk(value[key], (*at, str(key))) for key in chosen}
            if isinstance(value, list):
                return [walk(item, (*at, index)) for index, item in enumerate(value)]
            try:
                return expand(value, at) if isinstance(value, str) else value
            except ValueError as error:
                problems.append(self.problem(at, str(error)))
                unexpanded.append(at)
                return value

        data = walk({} if self.tree.data is None else self.tree.data, ())
        parsed = None
        for attempt in range(_SALVAGE_ROUNDS):
            try:
                parsed = model.model_validate(data, context=context)
                break
            except ValidationError as error:
                errors = error.errors()
            # What fails in a later round may only follow from what was left out.
            for each in errors[:_MOST_PROBLEMS] if attempt == 0 else ():
                if not any(at[: len(each["loc"])] == each["loc"] for at in unexpanded):
                    problems.append(self._blame(model, each, context))
            for each in errors:
                self.flawed.update(each["loc"][:1])
                _leave_out(data, each)
        return parsed, sorted(dict.fromkeys(problems), key=lambda problem: problem.line or 0)

    def _blame(self, model: type[Section], error: ErrorDetails, context: Any) -> Problem:
        problem, given = self.problem(error["loc"], _explain(model, error)), error["input"]
        if isinstance(given, str) and (typed := WIDE_COLON.match(given)):
            return Problem(self.file, self._line_with(typed[0], problem), WIDE_COLON_ADVICE)
        if not isinstance(mistake := error.get("ctx", {}).get("error"), TemplateMistake):
            return problem
        for file, text in getattr(context, "used", {}).items():
            if text.strip() == mistake.source:
                above = text[: text.index(mistake.source)].count("\n")
                return Problem(file, above + mistake.line, f"{mistake} (in {self.file})")
        faulty = "".join(mistake.source.split("\n")[mistake.line - 1 :][:1])
        return replace(problem, line=self._line_with(faulty, problem))

    def _line_with(self, piece: str, problem: Problem) -> int | None:
        """A value's own line, which may be some way below that of its key."""
        lines = enumerate(self.text.split("\n"), 1)
        below = (n for n, line in lines if n >= (problem.line or 0) and piece.strip() in line)
        return next(below, problem.line)

    def _parse(self, settings: Settings) -> Tree:
        arguments = (self.text, settings.max_depth, MOST_EXPANSION * settings.max_file_bytes)
        try:
            if len(self.text) <= _SMALL_FILE:
                return parse(*arguments)
            seconds = len(self.text) / _CHARS_A_SECOND
            return bounded(parse, *arguments, queue=parse, more_seconds=seconds)
        except YamlMistake as mistake:
            message, line = mistake.args
        except OverLimit as error:
            message, line = f"cannot read it as YAML: {error}", None
        raise InvalidWorkspace(Problem(self.file, line, message))


def _leave_out(data: Any, error: ErrorDetails) -> None:
    """Drop the nearest key around a mistake, or fill in one that is missing."""
    holder, key = None, None
    for part in error["loc"][: -1 if error["input"] == _FILLER else None]:
        if isinstance(data, dict) and (part in data or error["type"] == "missing"):
            holder, key, data = data, part, data.get(part)
        elif isinstance(data, list) and isinstance(part, int):
            data = data[part]
        else:
            break
    if holder is not None and error["type"] == "missing":
        holder[key] = _FILLER
    elif holder is not None:
        del holder[key]


def _explain(model: type[Section], error: ErrorDetails) -> str:
    at = error["loc"]
    path = ".".join(part for part in at if isinstance(part, str))
    match error["type"]:
        case "extra_forbidden" if WIDE_COLON.match(str(at[-1])):
            return WIDE_COLON_ADVICE
        case "extra_forbidden":
            return f"unknown key {path!r}; {suggest(str(at[-1]), _keys_at(model, at[:-1]))}"
        case "missing":
            return f"{path!r} is required"
        case "model_type" | "dict_type":
            message = "expected `key: value` lines"
        case "list_type":
            message = "expected a list, as in [a, b] or one `- item` to a line"
        case kind if kind.startswith("date_"):
            message = f"expected a date such as 2027-06-30, got {error['input']!r}"
        case "literal_error":
            message = f"expected {error['ctx']['expected']}, got {error['input']!r}"
        case _:
            message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{path}: {message}" if path else message


def _keys_at(model: type[Section], at: Location) -> list[str]:
    for part in at:
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        if part in fields:  # Anything else is an index, or an entry's own name.
            model = _section_in(fields[str(part)].annotation) or model
    return model.key_names()


def _section_in(hint: Any) -> type[Section] | None:
    if isinstance(hint, type) and issubclass(hint, Section):
        return hint
    return next(filter(None, map(_section_in, get_args(hint))), None)
