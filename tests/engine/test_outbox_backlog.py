"""The messages that pile up while a channel is down."""

import pytest
from sqlalchemy.dialects import postgresql

from matins.db.system import outbox

BACKLOG = 1000
FILL = """INSERT INTO outbox (message, channel, job, body, text, state)
          SELECT gen_random_uuid(), 'ops', 'job' || n % :jobs, '{}', n, :state
          FROM generate_series(1, :count) AS n"""


def rows_handled(plan):
    """By the busiest node."""
    counts = (n for name, n in plan.items() if name.startswith(("Actual Rows", "Rows Removed")))
    return max([sum(counts) * plan["Actual Loops"], *map(rows_handled, plan.get("Plans", []))])


@pytest.mark.parametrize("jobs", [1, 20, BACKLOG])
@pytest.mark.parametrize("expected", [False, True], ids=["stale statistics", "fresh statistics"])
def test_finding_the_next_takes_one_pass(site, jobs, expected):
    query = outbox._NEXT_DUE.params(channel="ops").compile(
        dialect=postgresql.dialect(), compile_kwargs={"literal_binds": True}
    )
    with site.db.transaction() as tx:
        tx.execute(FILL, state="sent", count=5 * BACKLOG, jobs=jobs)
        tx.execute("ANALYZE outbox")
        tx.execute(FILL, state="pending", count=BACKLOG, jobs=jobs)
        if expected:
            tx.execute("ANALYZE outbox")
        (explained,) = tx.value(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")

        assert outbox.next_due(tx, "ops").text == "1"
        assert BACKLOG <= rows_handled(explained["Plan"]) < 2 * BACKLOG


def test_a_message_of_no_job_holds_up_those_after_it(site):
    with site.db.transaction() as tx:
        tx.execute(FILL, state="pending", count=3, jobs=3)
        tx.execute("UPDATE outbox SET job = NULL, due_at = now() + '1h' WHERE text = '2'")
        assert outbox.next_due(tx, "ops").text == "1"

        tx.execute("UPDATE outbox SET state = 'sent' WHERE text = '1'")
        assert outbox.next_due(tx, "ops") is None
