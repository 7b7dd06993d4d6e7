"""The state of the fleet as a whole, in its public JSON form."""

from typing import Any

from matins.fleet import Fleet
from matins.runs.lock import Locks
from matins.store.register import switches
from matins.store.upkeep import heartbeats, measures
from matins.traffic import Traffic
from matins.workspace.job import LANES


def show_fleet(fleet: Fleet) -> dict[str, Any]:
    """`breakers` is null while Redis is down."""
    alive = heartbeats.alive(fleet.db)
    found = {lane.lane: lane for lane in measures.lanes(fleet.db)}
    lanes = [
        vars(found.get(name) or measures.Lane(name, 0, 0, 0, 0))
        | {"slots": sum(process.slots for process in alive if name in process.lanes)}
        for name in dict.fromkeys((*LANES, *found))
    ]
    with Locks(fleet.settings).client as client:
        breakers = Traffic(client, fleet.settings.redis_prefix).breakers()
    return {
        "processes": [vars(process) for process in alive],
        "lanes": lanes,
        "breakers": breakers,
        "outbox": [vars(backlog) for backlog in measures.outbox_backlog(fleet.db)],
        "switches": [vars(switch) for switch in switches.all_on(fleet.db)],
    }


def absences(alive: list[heartbeats.Process], jobs: list[dict[str, Any]]) -> list[str]:
    """The processes that these jobs need and that are not alive, each in a sentence."""
    served = {lane for process in alive for lane in process.lanes}
    missing = []
    if not any(process.role == "worker" for process in alive):
        missing.append("No worker is alive, so nothing runs.")
    else:
        lanes = sorted({job["lane"] for job in jobs} - served)
        missing += (f"No worker serves the lane {lane}." for lane in lanes)
    needs_beat = any(job["next_slot"] or job["sources"] for job in jobs)
    if needs_beat and not any(process.role == "beat" for process in alive):
        missing.append("No beat is alive, so no clock fires and nothing is polled.")
    return missing
