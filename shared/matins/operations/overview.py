"""The state of the fleet as a whole, in its public JSON form."""

from typing import Any

from matins.app_context import AppContext
from matins.db.execution import lanes
from matins.db.registry import switches
from matins.db.system import heartbeats, measures
from matins.definitions.lanes import is_routed
from matins.errors import BrokerUnavailable
from matins.runs.breakers import breakers


def show_fleet(app: AppContext) -> dict[str, Any]:
    """`breakers` is null while Redis is down."""
    alive = heartbeats.alive(app.db)
    found = {lane.lane: lane for lane in measures.lanes(app.db)}
    figures = [
        vars(found.get(name) or measures.Lane(name, 0, 0, 0, 0))
        | {"slots": sum(process.slots.get(name, 0) for process in alive)}
        for name in dict.fromkeys((*lanes.names(app.db), *found))
    ]
    tripped = breakers(app)
    return {
        "processes": [vars(process) for process in alive],
        "lanes": figures,
        "breakers": None if tripped is None else {each.name: each.state for each in tripped},
        "outbox": [vars(backlog) for backlog in measures.outbox_backlog(app.db)],
        "switches": [vars(switch) for switch in switches.all_on(app.db)],
    }


def unserved_lanes(alive: list[heartbeats.Process], jobs: list[dict[str, Any]]) -> list[str]:
    needed = {job["lane"] for job in jobs if job["enabled"] and not is_routed(job["lane"])}
    return sorted(needed - {lane for process in alive for lane in process.lanes})


def absences(
    app: AppContext, alive: list[heartbeats.Process], jobs: list[dict[str, Any]]
) -> list[str]:
    """What these jobs need and is not there, each in a sentence."""
    missing = []
    if not any(process.role == "worker" for process in alive):
        missing.append("No worker is alive, so nothing runs.")
    else:
        missing += (f"No worker serves the lane {lane}." for lane in unserved_lanes(alive, jobs))
    needs_beat = any(job["next_slot"] or job["sources"] for job in jobs)
    if needs_beat and not any(process.role == "beat" for process in alive):
        missing.append("No beat is alive, so no clock fires and nothing is polled.")
    try:
        app.broker.depth("default")
    except BrokerUnavailable:
        missing.append("The broker does not answer, so no run can start.")
    return missing
