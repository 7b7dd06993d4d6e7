"""One request to run a job, as a trigger hands it to admission."""

import hashlib
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from matins.definitions.timing.clocks import OnWorkingDays
from matins.definitions.triggers import Schedule
from matins.redaction import redact

# Keys are indexed, and an index entry holds about 2,700 bytes.
MAX_KEY_CHARS = 500
_LONGEST_ID = 400


@dataclass(frozen=True)
class Fault:
    """Why a firing can only be recorded as failed."""

    reason: str
    headline: str


@dataclass(frozen=True, kw_only=True)
class Firing:
    trigger: str
    input: Any = field(default_factory=dict)
    key: str | None = None
    slot: datetime | None = None
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    # What templates see as `event`: its `id`, `type` and `source`, and what its kind adds.
    event: dict[str, Any] | None = None
    condition: str | None = None
    fault: Fault | None = None
    not_before: datetime | None = None
    # Set when this firing only records that slots, from `slot` on, came and went unfired.
    missed_slots: int | None = None
    # It makes up for an outage, so it joins the line whatever `overlap` says.
    catches_up: bool = False
    # For a job that has never succeeded.
    window_start: datetime | None = None
    variant: str = ""  # Its schedule's.
    traceparent: str | None = None  # As it came, valid or not.

    @property
    def natural_key(self) -> str:
        if self.event:
            return str(self.event["id"])
        if self.slot and self.slot != self.not_before:
            return self.slot.astimezone(UTC).isoformat() + self.variant
        return self.id


def slot_firing(schedule: Schedule, slot: datetime, trigger: str = "clock") -> Firing:
    clock, fault = schedule.clock, None
    if isinstance(clock, OnWorkingDays) and (why := clock.doubt(slot)):
        fault = Fault("calendar", f"Not run, because {why}")
    return Firing(
        trigger=trigger,
        slot=slot,
        input={} if schedule.input is None else schedule.input,
        variant=schedule.variant,
        condition=schedule.condition,
        fault=fault,
    )


def event_id(text: str) -> str:
    """The text itself, unless it could not be stored and read back as it is."""
    if len(text) <= _LONGEST_ID and text.isprintable() and redact(text) == text:
        return text
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
