"""When each of the keeper's duties was last taken, by any process."""

from collections.abc import Mapping
from datetime import timedelta

from matins.store.database import Sql


def claim_due(sql: Sql, intervals: Mapping[str, timedelta]) -> list[str]:
    """Take each duty that nobody has taken within its interval."""
    return sql.values(
        """WITH wanted AS (
               SELECT * FROM unnest(%(names)s::text[], %(every)s::interval[]) AS w (name, every))
           INSERT INTO duties (name, claimed_at) SELECT name, now() FROM wanted ORDER BY name
           ON CONFLICT (name) DO UPDATE SET claimed_at = now()
           WHERE duties.claimed_at NOT BETWEEN
               now() - (SELECT every FROM wanted WHERE name = duties.name)
               AND now() + interval '1 minute'  -- The clock can be set back.
           RETURNING name""",
        names=list(intervals),
        every=list(intervals.values()),
    )
