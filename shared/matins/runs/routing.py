"""Which lane a run goes to, where `lane` is a template."""

from collections.abc import Collection

from matins.db.database import Sql
from matins.db.execution import lanes
from matins.db.execution.runs import NewRun
from matins.db.registry.jobs import Version
from matins.definitions.config import CONFIG_FILE
from matins.definitions.lanes import check_lane_name, is_routed
from matins.definitions.templates import render
from matins.errors import TemplateError, suggest
from matins.runs.names import firing_names


def lane_of(sql: Sql, version: Version, run: NewRun) -> str:
    """Raises TemplateError."""
    if not is_routed(lane := version.job.lane):
        return lane
    names = firing_names(version, run) | {"key": run.key}
    return known_lane("lane", render("lane", lane, names), lanes.applied(sql))


def known_lane(field: str, rendered: object, applied: Collection[str]) -> str:
    """Raises TemplateError. An event's data must not be able to name just any queue."""
    lane = str(rendered).strip()
    if applied and lane not in applied:
        why = f"{CONFIG_FILE} had no such lane at the last `matins apply`; {suggest(lane, applied)}"
        raise TemplateError(f"`{field}` came to {lane[:40]!r}, and {why}")
    try:
        return check_lane_name(lane)
    except ValueError as error:
        raise TemplateError(f"`{field}` came to {lane[:40]!r}: {error}") from None
