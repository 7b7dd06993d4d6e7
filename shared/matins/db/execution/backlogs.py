"""The bounds on how many runs may wait, for a job and for its lane."""

import time
from dataclasses import dataclass

from matins.db.database import Sql
from matins.db.execution import lanes
from matins.errors import BacklogFull

_TRUSTED_SECONDS = 1
# More than other processes are likely to admit in that time.
_MARGIN = 1000


@dataclass
class _Count:
    at: float
    room: int


class Backlogs:
    """A count costs as much as the backlog is long, so it is not repeated far from a limit."""

    def __init__(self) -> None:
        self._counts: dict[str, _Count] = {}

    def require_room(self, sql: Sql, job: str, lane: str, job_limit: int, runs: int = 1) -> None:
        known = self._counts.get(lane)
        if known and time.monotonic() - known.at < _TRUSTED_SECONDS:
            known.room -= runs
            if min(known.room, job_limit) > _MARGIN:
                return
        now = lanes.backlog(sql, job, lane)
        # This much room holds for every job in the lane.
        room = min(now.lane_limit - now.of_lane, job_limit - now.of_longest) - runs
        self._counts[lane] = _Count(time.monotonic(), room)
        if now.of_job + runs > job_limit:
            raise BacklogFull(
                f"The job has {now.of_job:,} runs queued, and its limit is {job_limit:,}."
            )
        # One job's flood must not shut the others out.
        if now.of_lane + runs > now.lane_limit and now.queued_of_job + runs > 1:
            raise BacklogFull(
                f"The lane {lane} has {now.of_lane:,} runs queued, "
                f"and its limit is {now.lane_limit:,}."
            )
