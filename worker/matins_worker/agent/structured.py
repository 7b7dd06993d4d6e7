"""Output that must follow a JSON Schema. Pure."""

import re
from typing import Any

import json_repair

from matins.definitions.schemas import faults_against
from matins.payloads import check_payload
from matins.settings import Settings


def lenient(text: str) -> Any:
    """JSON as models write it: fenced, with single quotes, or with trailing commas.

    Text that stops with a bracket still open is left as it is: its last value may be half of one.
    """
    bare = re.sub(r'"(?:[^"\\]|\\.)*"', "", text)
    if bare.count("{") + bare.count("[") > bare.count("}") + bare.count("]"):
        return text
    try:
        return json_repair.loads(text)
    except (ValueError, RecursionError):
        return text


def conform(value: Any, schema: dict[str, Any], settings: Settings) -> Any:
    """The value, parsed first if it came as text. Raises ValueError with what is wrong."""
    if isinstance(value, str) and faults_against(schema, value):
        value = lenient(value) or value
        check_payload(value, max_bytes=settings.max_input_bytes, max_depth=settings.max_depth)
    if faults := faults_against(schema, value):
        raise ValueError(faults)
    return value
