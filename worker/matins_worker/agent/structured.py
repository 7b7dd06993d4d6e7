"""Output that must follow a JSON Schema. Pure."""

from typing import Any

import json_repair

from matins.workspace.schemas import faults_against


def lenient(text: str) -> Any:
    """JSON as models write it: fenced, with single quotes, or with trailing commas."""
    try:
        return json_repair.loads(text)
    except (ValueError, RecursionError):
        return text


def conform(value: Any, schema: dict[str, Any]) -> Any:
    """The value, parsed first if it came as text. Raises ValueError with what is wrong."""
    if isinstance(value, str) and faults_against(schema, value):
        value = lenient(value) or value
    if faults := faults_against(schema, value):
        raise ValueError(faults)
    return value
