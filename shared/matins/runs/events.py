"""Turns what a source has found into a firing."""

from typing import Any

from matins.definitions.triggers import Trigger
from matins.payloads import check_payload, parse_json
from matins.runs.firing import Fault, Firing, event_id
from matins.settings import Settings

_KEPT_OF_A_BAD_ONE = 2**16
_LONGEST_TYPE = 200


def event_firing(
    trigger: Trigger, settings: Settings, id: str, input: Any, *, type: Any = None, **facts: Any
) -> Firing:
    """An input that is past a limit makes a failed run, so that it blocks nothing behind it."""
    try:
        check_payload(input, max_bytes=settings.max_input_bytes, max_depth=settings.max_depth)
    except ValueError as error:
        return _firing(trigger, id, {}, type, facts, f"The event was refused: {error}.")
    return _firing(trigger, id, input, type, facts)


def message_firing(
    trigger: Trigger, settings: Settings, id: str, body: bytes, type: str | None
) -> Firing:
    """For JSON from outside. Where the sender has named no type, its `type` key does."""
    try:
        input = parse_json(body, max_bytes=settings.max_input_bytes)
    except ValueError as error:
        kept = {"text": body[:_KEPT_OF_A_BAD_ONE].decode(errors="replace")}
        return _firing(trigger, id, kept, type, {}, f"The event cannot be read as JSON: {error}.")
    if type is None and isinstance(input, dict):
        type = input.get("type")
    return event_firing(trigger, settings, id, input, type=type)


def _firing(
    trigger: Trigger, id: str, input: Any, type: Any, facts: dict[str, Any], fault: str = ""
) -> Firing:
    assert trigger.source
    identity = trigger.source.identity
    type = type[:_LONGEST_TYPE] if isinstance(type, str) else None
    return Firing(
        trigger=identity.split()[0],
        input=input,
        event=facts | {"id": event_id(id), "type": type, "source": identity},
        condition=trigger.condition,
        fault=Fault("bad_event", fault) if fault else None,
    )
