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
