"""The state of the fleet as a whole, in its public JSON form."""

from typing import Any

from matins.app_context import AppContext
from matins.db.execution import lanes
from matins.db.registry import switches
from matins.db.system import heartbeats, measures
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
