"""The state of the fleet as a whole, in its public JSON form."""

from typing import Any

from matins.errors import BrokerUnavailable
from matins.fleet import Fleet
from matins.runs.lock import redis_client
from matins.store.execution import lanes
from matins.store.register import switches
from matins.store.upkeep import heartbeats, measures
from matins.traffic import Traffic


def show_fleet(fleet: Fleet) -> dict[str, Any]:
    """`breakers` is null while Redis is down."""
    alive = heartbeats.alive(fleet.db)
    found = {lane.lane: lane for lane in measures.lanes(fleet.db)}
    figures = [
        vars(found.get(name) or measures.Lane(name, 0, 0, 0, 0))
        | {"slots": sum(process.slots.get(name, 0) for process in alive)}
        for name in dict.fromkeys((*lanes.names(fleet.db), *found))
    ]
    with redis_client(fleet.settings) as client:
        breakers = Traffic(client, fleet.settings.redis_prefix).breakers()
    return {
        "processes": [vars(process) for process in alive],
        "lanes": figures,
        "breakers": breakers,
        "outbox": [vars(backlog) for backlog in measures.outbox_backlog(fleet.db)],
        "switches": [vars(switch) for switch in switches.all_on(fleet.db)],
    }


def absences(
    fleet: Fleet, alive: list[heartbeats.Process], jobs: list[dict[str, Any]]
) -> list[str]:
    """What these jobs need and is not there, each in a sentence."""
    served = {lane for process in alive for lane in process.lanes}
    missing = []
    if not any(process.role == "worker" for process in alive):
        missing.append("No worker is alive, so nothing runs.")
    else:
        unserved = sorted({job["lane"] for job in jobs} - served)
        missing += (f"No worker serves the lane {lane}." for lane in unserved)
    needs_beat = any(job["next_slot"] or job["sources"] for job in jobs)
    if needs_beat and not any(process.role == "beat" for process in alive):
        missing.append("No beat is alive, so no clock fires and nothing is polled.")
    try:
        fleet.broker.depth("default")
    except BrokerUnavailable:
        missing.append("The broker does not answer, so no run can start.")
    return missing
