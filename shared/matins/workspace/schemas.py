"""JSON Schemas that others wrote: a job's for its output, an MCP server's for a tool."""

from collections.abc import Iterator
from typing import Any

_MOST_FAULTS = 5


def faults_against(schema: dict[str, Any], value: Any) -> str:
    """What keeps the value from following the schema, or nothing."""
    # Most jobs have no schema, and most commands read no job.
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import relevance
    from referencing import Registry

    # An empty registry, so that a `$ref` never goes to the network.
    errors = Draft202012Validator(schema, registry=Registry()).iter_errors(value)
    worst = sorted(errors, key=relevance, reverse=True)[:_MOST_FAULTS]
    return "; ".join(f"{error.json_path}: {error.message[:300]}" for error in worst)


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
