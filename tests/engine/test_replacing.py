"""`overlap: replace`."""

from datetime import UTC, datetime

import pytest

from matins.maintenance.absence import watch_for_absence
from matins.testing import finish
from matins_beat.clock import fire_due
from tests.support.flows import look, texts, write

STEPS = [look("look"), write("say", "{{ key }}")]
SLOT = datetime(2026, 1, 1, tzinfo=UTC)


def test_the_new_run_starts_once_the_old_ones_call_is_over_and_that_makes_no_other(site):
    site.job(overlap="replace", steps=STEPS)
    gate, old = site.world.hold("look"), site.fire(key="old")

    with site.working_on(old):
        gate.wait_until_reached()
        new = site.fire(key="new", trigger="clock", slot=SLOT)
        assert (site.get(old).state, site.get(new).holds_lock) == ("cancelled", False)
        gate.open()

    assert (site.get(old).reason, site.get(old).headline) == (
        "replaced",
        f"Replaced by run {new.id[:8]}.",
    )
    assert (site.work(new).verdict, texts(site)) == ("acted", ["new"])


@pytest.mark.parametrize("spread", [{}, {"retries": 1}])
def test_one_with_a_write_on_its_way_stays_and_only_the_newest_waits_for_it(site, spread):
    site.job(overlap="replace", steps=[write("say", "{{ key }}") | spread])
    gate, old = site.world.hold("after effect"), site.fire(key="old")

    with site.working_on(old):
        gate.wait_until_reached()
        second, third = site.fire(key="second"), site.fire(key="third")
        gate.open()

    assert [site.work(run).state for run in (old, second, third)] == ["done", "cancelled", "done"]
    assert texts(site) == ["old", "third"]


def test_one_with_outside_work_stays(site):
    poll = {"skill": "look", "until": False}
    site.job(overlap="replace", steps=[{"id": "out", "external": {"skill": "ask", "poll": poll}}])
    old = site.claim(site.fire())

    new = site.fire()

    assert (site.get(old).reason, site.get(new).state, site.get(new).holds_lock) == (
        "external",
        "queued",
        False,
    )


def test_one_with_children_takes_them_with_it(site):
    site.job(overlap="replace", steps=[look("look", for_each="range(3)")])
    old = site.claim(site.fire())

    new = site.fire()

    assert (
        site.db.values("SELECT state FROM runs WHERE parent_id = :id", id=old.id)
        == ["cancelled"] * 3
    )
    assert (site.get(new).holds_lock, site.work(new).verdict) == (True, "no-op")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"trigger": "webhook", "event": {"id": "e"}}),
        ({}, {"trigger": "backfill", "slot": SLOT}),
        ({}, {"trigger": "clock", "slot": SLOT, "catches_up": True}),
        ({}, {"slot": SLOT}),
        ({"key": "k"}, {"key": "k"}),
        ({"input": "a"}, {"input": "b"}),
        ({"trigger": "webhook", "event": {"id": "e"}}, {}),
        ({"trigger": "backfill", "slot": SLOT}, {}),
        ({"slot": SLOT}, {}),
    ],
)
def test_only_a_new_live_firing_replaces_and_never_an_event_or_a_backfill(site, first, second):
    site.job(overlap="replace", lock="{{ input }}", steps=STEPS)

    old, _ = site.fire(**first), site.fire(**second)

    assert site.get(old).state == "queued"


def test_three_in_a_row_are_reported_once_and_a_run_that_ends_starts_the_count_again(site, room):
    site.job(overlap="replace")

    def begun():
        run = site.fire()
        site.db.execute("UPDATE runs SET started_at = now() WHERE id = :id", id=run.id)
        site.deliver()
        return len(room.messages)

    for _ in range(5):
        site.fire()
    assert [begun() for _ in range(6)] == [0, 0, 0, 1, 1, 1]
    site.model.script = [finish("no-op")]
    site.work(site.runs()[-1])
    assert [begun() for _ in range(4)] == [1, 1, 1, 2]
    assert (
        room.messages[0]["headline"] == "job has had 3 runs in a row replaced before they finished."
    )


@pytest.mark.parametrize("triggers", [[{"every": "1m", "jitter": 0}], []])
def test_a_job_that_no_worker_gets_to_is_overdue_and_stays_so(site, room, clock, triggers):
    site.job(overlap="replace", triggers=triggers, steps=STEPS)

    for _ in range(20):
        clock.advance("1m")
        fire_due(site.app) if triggers else site.fire()
        watch_for_absence(site.app)
    site.deliver()

    assert [message["event"] for message in room.messages] == ["overdue"]


def test_a_clock_replaces_its_own_runs_and_not_those_of_one_with_another_input(site, clock):
    quick = {"every": "5m", "jitter": 0, "input": "quick"}
    full = {"cron": "2 * * * *", "jitter": 0, "input": "full"}
    site.job(overlap="replace", triggers=[quick, full], steps=STEPS)

    for _ in range(11):
        clock.advance("1m")
        fire_due(site.app)

    assert [(run.input, run.state) for run in site.runs()][-3:] == [
        ("full", "queued"),
        ("quick", "cancelled"),
        ("quick", "queued"),
    ]


def test_the_slots_that_make_up_for_an_outage_are_not_replaced(site, clock):
    site.job(
        overlap="replace", missed="each", triggers=[{"every": "10m", "jitter": 0}], steps=STEPS
    )

    for wait in ("41m", "10m"):
        clock.advance(wait)
        fire_due(site.app)

    assert [run.state for run in site.runs()] == [*["queued"] * 3, "cancelled", "queued"]
