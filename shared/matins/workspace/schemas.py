"""The JSON Schemas that job files give for structured output."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


def validator_for(schema: dict[str, Any]) -> "Validator":
    # Most jobs have no schema, and most commands read no job.
    from jsonschema import Draft202012Validator
    from referencing import Registry

    # An empty registry, so that a `$ref` never goes to the network.
    return Draft202012Validator(schema, registry=Registry())


def check_schema(schema: dict[str, Any]) -> dict[str, Any]:
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema at {error.json_path}: {error.message}") from None
    defined = {f"#/$defs/{name}" for name in schema.get("$defs", {})}
    for reference in set(_references(schema)) - defined:
        raise ValueError(f"cannot follow $ref {reference!r}; define it under this schema's $defs")
    return schema


def _references(part: Any) -> Iterator[str]:
    if isinstance(part, dict) and isinstance(part.get("$ref"), str):
        yield part["$ref"]
    for child in (
        part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    ):
        yield from _references(child)
