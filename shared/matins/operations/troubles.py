"""What is wrong with the fleet, each with its cause and the next step.

`matins doctor` and the console both say it in these words.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from matins.app_context import AppContext
from matins.coordination.client import why_no_writes
from matins.db.registry import faults, switches
from matins.db.registry.faults import Fault
from matins.db.system import heartbeats, measures, outbox
from matins.definitions.lanes import is_routed
from matins.errors import MatinsError
from matins.notify.messages import PLACEHOLDERS
from matins.redaction import redact
from matins.runs.breakers import breakers
from matins.settings import Settings

_SLOW_DELIVERY = timedelta(minutes=5)


@dataclass(frozen=True)
class Trouble:
    check: str  # What it is about.
    cause: str
    fix: str
    since: datetime | None = None
    status: Literal["warning", "failed"] = "failed"
    count: int = 1


def of_redis(settings: Settings) -> Iterator[Trouble]:
    if trouble := why_no_writes(settings):
        yield Trouble("redis", f"{trouble.cause}, so no run can start.", trouble.fix)


def of_broker(error: MatinsError) -> Trouble:
    fix = f"Check MATINS_BROKER_URL, which defaults to MATINS_REDIS_URL ({redact(str(error))})."
    return Trouble("broker", "The broker does not answer, so no run can start.", fix)


def of_processes(app: AppContext) -> Iterator[Trouble]:
    alive = heartbeats.alive(app.db)
    if not any(process.role == "worker" for process in alive):
        yield Trouble("workers", "No worker is alive, so nothing runs.", "Start `matins worker`.")
    else:
        needed = {lane for lane in faults.lanes_needed(app.db) if not is_routed(lane)}
        needed |= {lane.lane for lane in measures.lanes(app.db) if lane.ready}
        for lane in sorted(needed - {lane for process in alive for lane in process.lanes}):
            fix = f"Start `matins worker --lane {lane}`."
            yield Trouble("workers", f"No worker serves the lane {lane}.", fix)
    if not any(process.role == "beat" for process in alive):
        cause = "No beat is alive, so no clock fires and nothing is polled."
        status: Literal["warning", "failed"] = (
            "failed" if faults.needs_a_beat(app.db) else "warning"
        )
        yield Trouble("beat", cause, "Start `matins beat`.", status=status)


def absences(app: AppContext) -> list[Trouble]:
    """What the jobs need, and is not there."""
    found = [*of_processes(app), *of_redis(app.settings)]
    try:
        app.broker.depth("default")
    except MatinsError as error:
        found.append(of_broker(error))
    return [trouble for trouble in found if trouble.status == "failed"]


def hindrances(app: AppContext) -> list[Trouble]:
    """What holds up runs and messages, though all that they need is there."""
    return [*of_breakers(app), *_of_halts(app), *of_channels(app)]


def of_breakers(app: AppContext) -> Iterator[Trouble]:
    for each in breakers(app) or ():
        if each.state == "open" or each.waiting:
            yield Trouble(f"breaker of {each.subject}", str(each), each.fix, each.since)


def _of_halts(app: AppContext) -> Iterator[Trouble]:
    parked = Counter({job: n for job, why, n in measures.waiting(app.db) if why == "halted"})
    if parked:
        halts = [switch for switch in switches.all_on(app.db) if switch.kind == "halt"]
        jobs = ", ".join(f"{job} {count:,}" for job, count in parked.most_common(5))
        cause = f"Runs that wait for a halt to end: {parked.total():,} ({jobs}"
        cause += ", ...)." if len(parked) > 5 else ")."
        fix = "`matins unhalt`, with the job's name if only that is halted, lets them go on."
        since = min((halt.at for halt in halts), default=None)
        yield Trouble("halt", cause, fix, since, "warning", parked.total())


def of_channels(app: AppContext) -> Iterator[Trouble]:
    failing = outbox.in_trouble(app.db)
    for each in failing:
        name, unrouted = each.channel, each.channel in PLACEHOLDERS
        check, fix = f"channel {name}", f"Try `matins channels test {name}`."
        if unrouted:
            check, fix = "channels", "Set `notify.to`."
        elif name.startswith(outbox.SKILL_CHANNEL):
            check, fix = f"write-back {name}", "Fix the skill."
        if each.given_up:
            fix += f" Then `matins channels resend {name}` sends those that were given up on."
        cause = (
            f"Messages not delivered to {_named(name)}: {each.messages:,}. The last: "
            f"{each.error.rstrip('.')}."
        )
        yield Trouble(
            check, cause, fix, each.since, "warning" if unrouted else "failed", each.messages
        )
    for backlog in measures.outbox_backlog(app.db):
        age = timedelta(seconds=backlog.oldest_seconds)
        if age > _SLOW_DELIVERY and backlog.channel not in (each.channel for each in failing):
            fix = "Check that a worker is alive, and that its matins.yaml has the channel."
            since, count = app.db.now() - age, backlog.messages
            cause = f"Messages that nothing has sent to {_named(backlog.channel)}: {count:,}."
            yield Trouble(f"channel {backlog.channel}", cause, fix, since, "warning", count)


def of_trigger(fault: Fault) -> Trouble:
    job = fault.job
    if fault.kind == "overdue":
        why = f"its {fault.source} has not been read" if fault.source else fault.error
        cause = f"It is overdue: {why.rstrip('.')}." if why else "It is overdue."
        fix = f"See `matins runs {job}`."
    elif fault.kind == "clock":
        cause, fix = f"Its clock is set aside: {fault.error}", "Fix it, and run `matins apply`."
    else:
        cause = f"Its {fault.source} cannot be read: {fault.error}"
        fix = "It is tried again by itself."
    return Trouble(f"job {job}", cause, fix, fault.since)


def of_unknown_write(job: str, skill: str, run_id: str) -> Trouble:
    cause = f"Whether a call to {skill} happened is unknown."
    fix = f"Find out, and say so on the run's page or with `matins resolve {run_id[:8]}`."
    return Trouble(f"job {job}", cause, fix, status="warning")


def _named(channel: str) -> str:
    return "the default channels" if channel in PLACEHOLDERS else channel
