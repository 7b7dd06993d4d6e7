"""Turns a skill's signature into a schema, and a model's arguments into a call. Runs in a host."""

import inspect
import json
import re
import string
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from types import SimpleNamespace
from typing import Annotated, Any, Self, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from matins import Context, SkillError
from matins.definitions.catalogue import SkillSpec
from matins.skills import Skill, SkillFunction, is_context
from matins_worker.skills.sameness import same_value

BAD_ARGUMENTS = "Bad arguments, so nothing was done."


class _NoTitles(GenerateJsonSchema):
    """A title only repeats the name, and costs tokens on every turn."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    def __init__(self, skill: Skill[..., Any], entry: Callable[..., Any] | None = None) -> None:
        """Raises an exception that says why, if the skill cannot be offered to a model.

        `entry` is the skill with any decorators that stand above it.
        """
        self.skill = skill
        self.kind = skill.kind
        self._entry = entry or skill
        hints = _hints_of_arguments(skill.function)
        fields: dict[str, Any] = {}
        self._names: list[str] = []
        for name, parameter in inspect.signature(skill.function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"a model passes arguments by name, so it cannot fill {parameter}")
            if not is_context(parameter):
                default = ... if parameter.default is parameter.empty else parameter.default
                # Under an alias, since pydantic reserves names such as `json` and `schema`.
                hint = Annotated[hints.get(name, Any), Field(alias=name)]  # type: ignore[valid-type]
                fields[f"field{len(fields)}"] = (hint, default)
                self._names.append(name)
        self._model = create_model(skill.name, __config__=ConfigDict(extra="forbid"), **fields)
        self._check_agent()
        self._check_key()
        self._check_reconciler()

    @classmethod
    def of(cls, decorated: SkillFunction[..., Any]) -> Self:
        return cls(vars(decorated)["__wrapped__"])

    def without_decorators(self) -> Self:
        bare = copy(self)
        bare._entry = self.skill
        return bare

    def describe(self, file: str) -> SkillSpec:
        skill = self.skill
        doc = docstring_parser.parse(inspect.getdoc(skill.function) or "")
        schema = schema_of(self._model)
        for param in doc.params:
            if param.description and param.arg_name in schema["properties"]:
                schema["properties"][param.arg_name].setdefault("description", param.description)
        return SkillSpec(
            name=skill.name,
            tool=skill.name,
            kind=skill.kind,
            description=(doc.description or "").strip(),
            parameters=schema,
            timeout=skill.timeout.total_seconds(),
            policy="resend" if skill.idempotent else "reconcile" if skill.reconciler else "ask",
            key=skill.key,
            key_ttl=skill.key_ttl.total_seconds(),
            file=file,
            origin=inspect.unwrap(skill.function).__code__.co_filename,
        )

    def prepare(self, arguments: dict[str, Any], earlier: Any) -> dict[str, Any]:
        """A write's arguments with their defaults filled in, its key, and if it repeats a call."""
        model = self._validate(arguments)
        filled = model.model_dump(mode="json", by_alias=True)
        key = self.skill.key and self.skill.key.format_map(self._values(model))
        repeats = same_value(arguments, earlier)
        if earlier is not None and not repeats:
            with suppress(SkillError):
                repeats = same_value(self._values(model), self._values(self._validate(earlier)))
        return {"arguments": filled, "key": key, "repeats": repeats}

    def call(self, arguments: dict[str, Any], ctx: Context, reconcile: bool) -> Any:
        """A reconcile function may take just the arguments it needs."""
        function = self.skill.reconciler if reconcile else self.skill.function
        assert function
        values = self._values(self._validate(arguments))
        wanted: dict[str, Any] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                wanted |= values
            elif is_context(parameter):
                wanted[name] = ctx
            elif name in values:
                wanted[name] = values[name]
        return (function if reconcile else self._entry)(**wanted)

    def _validate(self, arguments: dict[str, Any]) -> Any:
        try:
            return self._model.model_validate_json(json.dumps(arguments))
        except ValidationError as error:
            raise SkillError(explain_arguments(error)) from None

    def _values(self, model: Any) -> dict[str, Any]:
        return {name: getattr(model, f"field{index}") for index, name in enumerate(self._names)}

    def _check_agent(self) -> None:
        for field in self._model.model_fields.values() if self.kind == "agent" else ():
            if field.is_required():
                raise TypeError(
                    f"an agent function is given only `ctx`; take {field.alias!r} from ctx.input"
                )

    def _check_key(self) -> None:
        for _, field, _, _ in string.Formatter().parse(self.skill.key or ""):
            if field is not None and re.split(r"[.\[]", field)[0] not in self._names:
                raise TypeError(f"its key uses {{{field}}}, which is not one of its parameters")
        if "{{" in (self.skill.key or ""):
            raise TypeError("its key is a format string: write {name}, not {{ name }}")

    def _check_reconciler(self) -> None:
        if self.skill.reconciler is None:
            return
        for name, p in inspect.signature(self.skill.reconciler).parameters.items():
            optional = p.default is not p.empty or p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
            if not (optional or is_context(p) or name in self._names):
                raise TypeError(f"its reconcile function wants {name!r}, which it does not have")


def schema_of(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_NoTitles)
    del schema["title"]
    return schema


def explain_arguments(error: ValidationError) -> str:
    faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:10])
    return f"{BAD_ARGUMENTS} {'; '.join(faults)}"


def _hints_of_arguments(function: Callable[..., Any]) -> dict[str, Any]:
    """Not of `ctx` or the result, whose types may be imported only under TYPE_CHECKING."""
    parameters = inspect.signature(function).parameters.values()
    hinted = (p for p in parameters if p.annotation is not p.empty and not is_context(p))
    holder = SimpleNamespace(__annotations__={p.name: p.annotation for p in hinted})
    names = getattr(inspect.unwrap(function), "__globals__", {})
    return get_type_hints(holder, names, include_extras=True)
