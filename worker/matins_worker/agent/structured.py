"""Output that must follow a JSON Schema."""

from contextlib import suppress
from typing import Any

from matins.bounded.calls import bounded
from matins.definitions.schemas import faults_against
from matins.errors import OverLimit
from matins.payloads import check_payload, parse_json
from matins.settings import Settings
from matins_worker.agent.json_repairs import repaired


def lenient(text: str) -> Any:
    """JSON as models write it: fenced, with single quotes, or with trailing commas."""
    with suppress(ValueError):
        return parse_json(text)
    try:
        return bounded(repaired, text, queue=repaired)
    except (ValueError, RecursionError, OverLimit):
        return text


def conform(value: Any, schema: dict[str, Any], settings: Settings) -> Any:
    """The value, parsed first if it came as text. Raises ValueError with what is wrong."""
    if isinstance(value, str) and faults_against(schema, value):
        value = lenient(value) or value
        check_payload(value, max_bytes=settings.max_input_bytes, max_depth=settings.max_depth)
    if faults := faults_against(schema, value):
        raise ValueError(faults)
    return value
