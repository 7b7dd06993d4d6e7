"""JSON Schema, with no limit on its time. It is for evaluators and skill hosts, which have one."""

import heapq
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_MOST_FAULTS = 5


def faults(schema: dict[str, Any], value: Any) -> str:
    """What keeps the value from following the schema, or nothing."""
    from jsonschema.exceptions import relevance

    errors = _validator(json.dumps(schema)).iter_errors(value)
    worst = heapq.nlargest(_MOST_FAULTS, errors, key=relevance)
    return "; ".join(f"{error.json_path}: {error.message[:300]}" for error in worst)


def check(schema: dict[str, Any]) -> None:
    from jsonschema import SchemaError

    try:
        _validator(json.dumps(schema)).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema at {error.json_path}: {error.message}") from None
    defined = {f"#/$defs/{name}" for name in schema.get("$defs", {})}
    for reference in set(_references(schema)) - defined:
        raise ValueError(f"cannot follow $ref {reference!r}; define it under this schema's $defs")


@lru_cache(maxsize=512)
def _validator(text: str) -> "Validator":
    """By the draft that it names, unless it is valid only in a usual one."""
    # Most jobs have no schema, and most commands read no job.
    from jsonschema import Draft7Validator, Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry

    schema = json.loads(text)
    named = validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator)
    drafts: list[Any] = [named, Draft202012Validator, Draft7Validator]
    draft = next((each for each in drafts if each(each.META_SCHEMA).is_valid(schema)), named)
    # An empty registry, so that a `$ref` never goes to the network.
    validator: Validator = draft(schema, registry=Registry())
    return validator


def _references(part: Any) -> Iterator[str]:
    if isinstance(part, dict) and isinstance(part.get("$ref"), str):
        yield part["$ref"]
    for child in (
        part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    ):
        yield from _references(child)
