"""Output that must follow a JSON Schema. Pure."""

from typing import Any

import json_repair
from jsonschema.exceptions import relevance

from matins.workspace.schemas import validator_for

_MOST_FAULTS = 5


def lenient(text: str) -> Any:
    """JSON as models write it: fenced, with single quotes, or with trailing commas."""
    try:
        return json_repair.loads(text)
    except (ValueError, RecursionError):
        return text


def conform(value: Any, schema: dict[str, Any]) -> Any:
    """The value, parsed first if it came as text. Raises ValueError with what is wrong."""
    validator = validator_for(schema)
    if isinstance(value, str) and not validator.is_valid(value):
        value = lenient(value) or value
    if errors := sorted(validator.iter_errors(value), key=relevance, reverse=True):
        faults = (f"{error.json_path}: {error.message[:300]}" for error in errors[:_MOST_FAULTS])
        raise ValueError("; ".join(faults))
    return value
