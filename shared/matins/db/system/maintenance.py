"""When each maintenance task was last taken, by any process."""

from collections.abc import Mapping
from datetime import timedelta

from matins.db.database import Sql


def claim_due(
    sql: Sql, intervals: Mapping[str, timedelta], lapse: timedelta
) -> dict[str, timedelta]:
    """Take each task that nobody has taken within its interval.

    With each comes how long the fleet has gone without being more than `lapse` late for it.
    """
    claimed = sql.rows(
        lambda name, steady: (name, steady),
        """WITH wanted AS (
               SELECT * FROM unnest(CAST(:names AS text[]), CAST(:every AS interval[]))
                   AS w (name, every))
           INSERT INTO duties (name) SELECT name FROM wanted ORDER BY name
           ON CONFLICT (name) DO UPDATE SET claimed_at = now(), steady_since = (
               SELECT CASE WHEN now() > duties.claimed_at + every + :lapse THEN now()
                           ELSE least(duties.steady_since, now()) END
               FROM wanted WHERE name = duties.name)
           WHERE duties.claimed_at NOT BETWEEN
               now() - (SELECT every FROM wanted WHERE name = duties.name)
               AND now() + interval '1 minute'  -- The clock can be set back.
           RETURNING name, now() - steady_since AS steady""",
        names=list(intervals),
        every=list(intervals.values()),
        lapse=lapse,
    )
    return dict(claimed)
