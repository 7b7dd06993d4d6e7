"""A daily limit is a rolling 24 hours, and checking it costs the same all day."""

import time
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest

from matins.db.execution import past_spend
from matins.db.execution.past_spend import PastSpend

FILL = """INSERT INTO spend SELECT job, date_trunc('minute', now()) - n * interval '1m', n, n / 8.0
          FROM unnest(ARRAY['a', 'b']) job, generate_series(0, 1600) n"""
READ = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
          WHERE relid = 'spend'::regclass"""


@pytest.mark.parametrize("job", ["a", None])
def test_only_the_minutes_that_came_and_went_are_read(site, monkeypatch, job):
    site.db.execute(FILL)
    site.db.execute("ANALYZE spend")
    past = PastSpend()

    with site.db.transaction() as tx:  # In which now() stands still.
        whole = past.recount(tx, job)
        # What a process would know if it had last looked five minutes ago.
        tx.execute("UPDATE spend SET minute = minute + interval '400 days 5m'")
        tx.execute("UPDATE spend SET minute = minute - interval '400 days'")
        earlier, back = past.recount(tx, job), timedelta(minutes=5)
        tx.execute("UPDATE spend SET minute = minute - interval '400 days 5m'")
        tx.execute("UPDATE spend SET minute = minute + interval '400 days'")
        past._known[job] = replace(earlier, since=earlier.since - back, until=earlier.until - back)
        monkeypatch.setattr(
            past_spend, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 300)
        )
        before = tx.value(READ)

        now = past.at_most(tx, job)

        assert (now.amount, earlier.amount != whole.amount) == (whole.amount, True)
        assert tx.value(READ) - before <= 30
