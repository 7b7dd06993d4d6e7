"""File and table triggers, polled in this process."""

import os
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from matins.db import foreign
from matins.db.system import heartbeats, history
from matins.maintenance.triggers import watch_sources
from matins_beat.polling import Poller
from tests.support.waiting import wait_for


@pytest.fixture
def poll(site):
    """Polls once, as a beat that has just started would, and returns each new run's input."""

    def poll():
        before = len(site.runs())
        site.db.execute("UPDATE sources SET due_at = now()")
        for thread in Poller(site.app).poll_due():
            thread.join()
        return [run.input for run in site.runs()[before:]]

    return poll


def error(site):
    return site.db.value("SELECT error FROM sources")


def test_a_file_fires_once_it_has_stopped_growing_and_again_when_it_changes(site, poll):
    site.write("inbox/before.csv", "there before the job was")
    site.write("inbox/.before.csv.rsync", "hidden")
    site.write("inbox/notes.txt", "another kind")
    site.job(triggers=[{"file": {"path": "inbox/*.csv", "settle": "1ms"}}])

    assert poll() == []
    assert [(file["path"], file["size"]) for file in poll()] == [("inbox/before.csv", 24)]
    for size in range(1, 4):
        site.write("inbox/growing.csv", "x" * size)
        os.utime(site.root / "inbox/growing.csv", (0, 0))  # As `cp -p` leaves it.
        assert poll() == []
    assert [(file["name"], file["size"]) for file in poll()] == [("growing.csv", 3)]

    site.write("inbox/before.csv", "changed, at the same size"[:24])
    assert [file["name"] for file in poll() + poll() + poll()] == ["before.csv"]
    assert {run.firings for run in site.runs()} == {1}


def test_a_file_waits_out_its_whole_settling_time(site, poll):
    site.write("inbox/a", "a")
    site.job(triggers=[{"file": {"path": "inbox", "settle": "1h"}}])

    assert poll() + poll() == []


def test_any_file_name_is_only_data(site, poll):
    names = ["{{ 7 * 7 }}", "two\nlines", "é" * 120, os.fsdecode(b"\xff\xfe")]
    (site.root / "in[box]").mkdir()
    for name in names:
        (site.root / "in[box]" / name).touch()
    (site.root / "in[box]/dangling").symlink_to("nowhere")
    site.job(triggers=[{"file": {"path": "in[box]", "settle": 0}}])

    assert sorted(file["name"] for file in poll() + poll()) == sorted(names)


@pytest.mark.parametrize("path", ["mount/*.csv", "mount"])
def test_a_source_that_cannot_be_read_is_reported_once_and_so_is_its_return(site, poll, room, path):
    site.job(triggers=[{"file": path}])
    heartbeats.renew(site.db, heartbeats.Process("beat", "beat", []), timedelta(hours=1))

    poll()
    watch_sources(site.app)
    assert "cannot list the folder" in site.command("matins", "jobs").stderr
    site.db.execute("UPDATE sources SET polled_at = now() - interval '66s'")
    for _ in range(2):
        poll()
        watch_sources(site.app)
    assert site.json("jobs")[0]["overdue_since"]
    (site.root / "mount").mkdir()
    poll()
    watch_sources(site.app)
    site.db.execute("DELETE FROM processes")
    site.db.execute("UPDATE sources SET polled_at = '2020-01-01'")
    watch_sources(site.app)
    site.deliver()

    assert room.said("event", "recovered") == [
        ("overdue", False),
        ("message", True),
        ("overdue", False),
    ]
    assert "No such file or directory" in room.said("headline")[0]
    assert "No beat is running" in room.said("headline")[2]


@pytest.fixture
def orders(site, monkeypatch):
    """A job on a table of orders. `rows` adds some."""
    monkeypatch.setenv("SHOP", site.settings.database)
    monkeypatch.setattr(foreign, "_PAGE", 3)
    site.db.execute("CREATE TABLE orders (id int PRIMARY KEY, changed timestamptz, note text)")

    def watch(**settings):
        table = {"url_env": "SHOP", "query": "SELECT * FROM orders", "cursor": "changed"}
        site.job(triggers=[{"table": table | {"start": "beginning"} | settings}])

    return watch


def add(sql, ids, changed="2026-01-01 00:00Z"):
    sql.execute(
        "INSERT INTO orders SELECT unnest(CAST(:ids AS int[])), :at", ids=list(ids), at=changed
    )


def ids(rows):
    return [row["id"] for row in rows]


def test_rows_that_tie_are_all_found_across_pages_and_polls(site, poll, orders):
    orders(look_back=0)
    add(site.db, range(10, 17))

    assert ids(poll() + poll() + poll()) == list(range(10, 17))
    add(site.db, [1, 20])
    assert ids(poll()) == [1, 20]
    site.db.execute("UPDATE orders SET changed = '2026-01-02Z', note = 'paid' WHERE id = 12")
    assert poll() == [{"id": 12, "changed": "2026-01-02T00:00:00Z", "note": "paid"}]


@pytest.mark.parametrize("cursor", ["changed", "id"])
def test_a_row_that_commits_late_is_found_and_the_cursor_still_moves_on(site, poll, orders, cursor):
    orders(cursor=cursor, look_back="1h")

    with site.db.transaction() as slow:
        add(slow, [1], "2026-01-01 00:01Z")
        slow.now()  # This sends it.
        add(site.db, [2], "2026-01-01 00:02Z")
        assert ids(poll() + poll()) == [2]
    orders(cursor=cursor, look_back=0)  # The hour is up, and Matins was down for all of it.

    assert ids(poll()) == [1]
    add(site.db, [0], "2026-01-01 00:00Z")
    assert poll() == []


def test_a_full_backlog_and_a_row_from_the_future_hide_nothing(site, poll, orders):
    site.app.settings = site.settings.replace(max_backlog=2)
    orders(look_back=0, start="2026-01-02")
    for day in range(1, 6):
        add(site.db, [day], f"2026-01-0{day} 12:00Z")
    add(site.db, [9], "2099-01-01Z")

    found = []
    for _ in range(5):
        found += poll()
        site.db.execute("UPDATE runs SET state = 'cancelled', has_turn = false")
    add(site.db, [6], "2026-01-06Z")

    assert ids(found + poll()) == [2, 3, 4, 5, 9, 6]


def test_a_query_is_taken_as_people_write_it_and_an_edit_keeps_its_place(site, poll, orders):
    orders()
    add(site.db, [1])
    poll()
    add(site.db, [2])

    orders(
        query="""WITH o AS (SELECT * FROM orders WHERE id::text NOT LIKE 'x%')
                 SELECT id, changed, '12:30 :a' AS t, 1.50 AS n, 'NaN'::float8 AS f,
                        date 'infinity' AS d,
                        '\\x00ff'::bytea AS b FROM o ORDER BY id DESC; -- newest first"""
    )

    (row,) = poll()
    assert row["d"] == "infinity"
    assert [row[name] for name in ("id", "t", "n", "f", "b")] == [
        2,
        "12:30 :a",
        "1.50",
        None,
        "00ff",
    ]


def test_a_row_that_is_too_large_fails_alone(site, poll, orders):
    orders(query="SELECT *, repeat('x', 2000000 * (id = 1)::int) AS text FROM orders")
    add(site.db, [1, 2])

    poll()

    assert [(run.state, run.reason) for run in site.runs()] == [
        ("failed", "bad_event"),
        ("queued", None),
    ]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"cursor": "chnaged"}, "no column 'chnaged'; did you mean 'changed'?"),
        ({"query": "SELECT * FROM order_s"}, 'relation "order_s" does not exist'),
        ({"query": "SELECT * FROM orders FOR UPDATE"}, "read-only transaction"),
        ({"id": "note"}, "the `id` column must never be null"),
        ({"url_env": "UNSET"}, "the environment variable UNSET is not set"),
        ({"url_env": "PATH"}, "PATH is not a database URL"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(site, poll, orders, fields, message):
    orders(**fields)
    add(site.db, [1])

    assert poll() == []
    assert message in error(site)


def test_another_kind_of_database(site, poll, orders, monkeypatch):
    monkeypatch.setenv("SHOP", f"sqlite:///{site.root}/shop.db")
    with closing(sqlite3.connect(site.root / "shop.db", isolation_level=None)) as shop:
        shop.execute("CREATE TABLE orders AS SELECT value AS id FROM json_each('[1,2,3,4,5,6]')")
    orders(cursor="id", start=2)

    assert ids(poll() + poll()) == [2, 3, 4, 5, 6]


def test_a_removed_job_is_no_longer_read(site):
    site.app.settings = site.settings.replace(lease_seconds=1)
    site.job(triggers=[{"queue": "orders"}])
    (reader,) = Poller(site.app).poll_due()

    (site.root / "jobs/job.yaml").unlink()
    site.apply()

    wait_for(lambda: not reader.is_alive())
    assert Poller(site.app).poll_due() == []


@pytest.mark.parametrize(
    ("cursor", "ahead"), [("julianday(at)", "2025-01-01"), ("at", "2099-01-01")]
)
def test_sqlites_cursors_keep_moving(site, poll, orders, monkeypatch, cursor, ahead):
    monkeypatch.setenv("SHOP", f"sqlite:///{site.root}/shop.db")
    orders(query=f"SELECT id, {cursor} AS changed FROM orders", look_back=0)
    with closing(sqlite3.connect(site.root / "shop.db", isolation_level=None)) as shop:
        shop.execute("CREATE TABLE orders (id int, at text)")
        shop.execute("INSERT INTO orders VALUES (1, '2026-01-01 09:00'), (2, ?)", [ahead])
        assert len(poll() + poll() + poll()) == 2
        shop.execute("INSERT INTO orders VALUES (3, '2026-01-02 09:00')")

    assert ids(poll()) == [3]


def test_a_query_that_outlasts_the_lease_is_not_taken_from_its_beat(site, orders):
    site.app.settings = site.settings.replace(lease_seconds=1)
    orders(query="SELECT o.* FROM orders o, pg_sleep(1.5)")
    add(site.db, [1])
    beats = Poller(site.app), Poller(site.app)

    wait_for(lambda: [beat.poll_due() for beat in reversed(beats)] and site.runs())

    assert beats[0].poll_due() == []


def test_a_filtered_file_stays_filtered_when_history_is_pruned(site, poll):
    site.write("inbox/a", "a")
    site.job(triggers=[{"file": {"path": "inbox", "settle": 0}, "if": False}])
    poll()
    site.job(triggers=[{"file": {"path": "inbox", "settle": 0}}])

    history.prune_batch(site.db, timedelta(), 10)

    assert site.runs() == poll() == []
