"""The JSON Schemas in job files. One `pattern` can take hours, so they are used within limits."""

import json
from functools import lru_cache
from typing import Any

from matins.bounded.calls import bounded
from matins.definitions import validation
from matins.errors import OverLimit


def faults_against(schema: dict[str, Any], value: Any) -> str:
    """What keeps the value from following the schema, or nothing. Raises OverLimit."""
    try:
        return bounded(validation.faults, schema, value, queue=json.dumps(schema))
    except (OverLimit, RecursionError) as error:
        why = error if isinstance(error, OverLimit) else "a `$ref` leads back to itself"
        advice = " Look for a `pattern` with one repeat inside another." * (
            "pattern" in str(schema)
        )
        raise OverLimit(f"cannot check the output against its schema: {why}.{advice}") from None


def check_schema(schema: dict[str, Any]) -> dict[str, Any]:
    _check_once(json.dumps(schema))
    return schema


@lru_cache(maxsize=64)  # Each of a job's instances has the same ones.
def _check_once(schema: str) -> None:
    try:
        bounded(validation.check, json.loads(schema), queue=check_schema)
    except OverLimit as error:
        raise ValueError(f"cannot check this schema: {error}") from None
