"""The one door into `runs`. Every trigger comes through `admit`."""

import secrets
import uuid
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import structlog

from matins.errors import MatinsError, TemplateError
from matins.fleet import Fleet
from matins.notify.endings import announce_ending
from matins.payloads import check_payload
from matins.redaction import redact, redact_data
from matins.runs.names import firing_names
from matins.runs.outcome import REPEATABLE_TRIGGERS, Outcome
from matins.settings import Settings
from matins.store.database import Transaction
from matins.store.execution import runs, turns
from matins.store.execution.runs import NewRun, Ready, Run
from matins.store.register import standings, switches
from matins.store.register.jobs import Version
from matins.store.upkeep import audit
from matins.workspace.templates import render

if TYPE_CHECKING:
    from matins.broker import Broker

log = structlog.get_logger()

# Keys are indexed, and an index entry holds about 2,700 bytes.
MAX_KEY_CHARS = 500


@dataclass(frozen=True, kw_only=True)
class Firing:
    trigger: str
    input: Any = field(default_factory=dict)
    key: str | None = None
    slot: datetime | None = None
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    # Set when this firing only records that slots, from `slot` on, came and went unfired.
    missed_slots: int | None = None

    @property
    def natural_key(self) -> str:
        return self.key or (self.slot.astimezone(UTC).isoformat() if self.slot else self.id)


@dataclass(frozen=True)
class Admission:
    run: Run
    new: bool

    def announce(self, broker: "Broker") -> Run:
        """Call this after the commit."""
        run = self.run
        log.info(
            "run admitted" if self.new else "firing repeated",
            run=run.id,
            job=run.job,
            trace_id=run.trace_id,
            key=run.key,
            trigger=run.trigger,
            state=run.state,
            reason=run.reason,
        )
        if self.new and run.has_turn:
            broker.publish([Ready(run.id, run.lane)])
        return run


def fire(fleet: Fleet, job: str, firing: Firing, *, by: str | None = None) -> Run:
    """Admit a firing in a transaction of its own, and tell the workers. `by` is its operator."""
    _check(firing, fleet.settings)
    broker = fleet.broker  # If it is not set up, say so before there is a run.
    with fleet.db.transaction() as tx:
        admission = admit(tx, fleet, fleet.versions.current(tx, job), firing)
        if by:
            audit.add(tx, by, "run", job, run_id=admission.run.id)
    return admission.announce(broker)


def admit(tx: Transaction, fleet: Fleet, version: Version, firing: Firing) -> Admission:
    """Leave a record of this firing: a new run, or a count on the run that has its key."""
    new = _draft(version, firing, tx.now())
    if new.state != "skipped":
        new = _place(tx, new, version, fleet.settings)
    run = runs.insert(tx, new)
    if run is None and (firing.missed_slots or 0) > 1:
        # Someone fired the outage's first slot by hand. The rest still need their record.
        run = runs.insert(tx, replace(new, key=f"missed after {new.key}"))
    if run is None:
        run = runs.count_firing(tx, new.job, new.key)
        if firing.trigger == "clock" and run.finished_at and not firing.missed_slots:
            standings.note_repeat(tx, run.job)  # The clock is alive, and has nothing to do.
        return Admission(run, new=False)
    if run.state == "failed":
        announce_ending(tx, fleet, run, Outcome.failed(str(run.reason), str(run.headline)))
    return Admission(run, new=True)


def _place(tx: Transaction, new: NewRun, version: Version, settings: Settings) -> NewRun:
    """Whether the run is skipped, waits, joins the line or has the turn."""
    repeatable = new.trigger in REPEATABLE_TRIGGERS
    on = switches.on_for(tx, new.job)
    if repeatable and (halt := on.get("halt")):
        return _skipped(new, "halted", str(halt))
    if new.trigger == "clock" and (pause := on.get("pause")):
        return _skipped(new, "paused", str(pause))
    if new.lock_name is None:
        return new
    turns.guard(tx, new.job, new.lock_name)
    holder = turns.holder(tx, new.job, new.lock_name)
    if repeatable and holder and version.job.overlap == "skip":
        return _skipped(new, "overlap", f"Run {holder[:8]} had not finished.")
    if runs.backlog(tx, new.job) >= settings.max_backlog:
        limit = f"The job has {settings.max_backlog:,} runs queued, which is the limit."
        if not repeatable:
            raise MatinsError(limit)
        return _skipped(new, "overlap", limit)
    if halt := on.get("halt"):
        return replace(new, state="waiting", reason="halted", headline=str(halt))
    return replace(new, has_turn=holder is None)


def _check(firing: Firing, settings: Settings) -> None:
    try:
        check_payload(
            firing.input, max_bytes=settings.max_input_bytes, max_depth=settings.max_depth
        )
    except ValueError as error:
        raise MatinsError(f"the input was refused: {error}") from None
    if firing.key is not None and not 0 < len(firing.key) <= MAX_KEY_CHARS:
        raise MatinsError(f"a key must have between 1 and {MAX_KEY_CHARS} characters")


def _draft(version: Version, firing: Firing, now: datetime) -> NewRun:
    job = version.job
    new = NewRun(
        id=str(uuid.uuid4()),
        job=version.name,
        version=version.number,
        key=firing.natural_key,
        trigger=firing.trigger,
        slot=firing.slot,
        input=redact_data(firing.input),
        lane=job.lane,
        trace_id=secrets.token_hex(16),
        missed_slots=firing.missed_slots,
        state="queued",
        reason=None,
        headline=None,
        lock_name=None,
        has_turn=False,
        max_attempts=job.limits.attempts,
        time_left=job.limits.time,
    )
    if count := firing.missed_slots:
        slots = "1 slot" if count == 1 else f"{count} slots"
        return _skipped(new, "missed", f"{slots} passed with no beat to fire in time.")
    names = firing_names(version, new.input, firing.slot, now)
    try:
        key = firing.key or (_render_name("key", job.key, names) if job.key else new.key)
        lock_name = _render_name("lock", job.lock, names | {"key": key}) if job.lock else new.job
    except TemplateError as error:
        # Under a key of its own, so that the real one is free once the cause is mended.
        key = new.key if firing.key is None else firing.id
        return replace(
            new, key=key, state="failed", reason="template_error", headline=redact(str(error))
        )
    return replace(new, key=key, lock_name=lock_name)


def _render_name(field: str, template: str, names: dict[str, Any]) -> str:
    name = render(field, template, names).strip()
    if not 0 < len(name) <= MAX_KEY_CHARS:
        raise TemplateError(
            f"`{field}` must render to between 1 and {MAX_KEY_CHARS} characters, not {len(name)}"
        )
    return name


def _skipped(new: NewRun, reason: str, headline: str) -> NewRun:
    return replace(new, state="skipped", reason=reason, headline=headline)
