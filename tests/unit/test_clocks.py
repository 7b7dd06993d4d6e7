from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matins.definitions.job import Job
from matins.definitions.timing.clocks import Cron, Every
from matins.definitions.timing.dialects import read_cron
from matins.durations import format_duration, parse_duration
from matins_beat.plan import plan

at = datetime.fromisoformat
MINUTE = timedelta(minutes=1)


def schedule(name="job", **trigger):
    job = Job.model_validate({"owner": "a", "agent": {"goal": "g"}, "triggers": [trigger]})
    return job.schedules(name)[0]


@pytest.mark.parametrize(
    ("expression", "zone", "after", "expected"),
    [
        ("30 7 * * 4", "UTC", "2027-01-01T00:00Z", ["2027-01-07T07:30Z"]),
        ("0 9 * * MON-FRI", "Asia/Shanghai", "2027-01-01T01:00Z", ["2027-01-04T01:00Z"]),
        # The clocks go back: a daily job fires once, and a job for every minute keeps going.
        (
            "30 1 * * *",
            "America/New_York",
            "2026-11-01T04:00Z",
            ["2026-11-01T05:30Z", "2026-11-02T06:30Z"],
        ),
        ("30 1 * * *", "America/New_York", "2026-11-01T06:10Z", ["2026-11-02T06:30Z"]),
        ("* * * * *", "America/New_York", "2026-11-01T06:30:15Z", ["2026-11-01T06:31Z"]),
        (
            "0 8 * * 1",
            "Europe/Amsterdam",
            "2026-10-20T00:00Z",
            ["2026-10-26T07:00Z", "2026-11-02T07:00Z"],
        ),
        # The clocks go forward: 02:30 does not exist, so it runs when the gap ends.
        (
            "30 2 * * *",
            "America/New_York",
            "2026-03-08T05:00Z",
            ["2026-03-08T07:00Z", "2026-03-09T06:30Z"],
        ),
        ("0 */3 * * *", "Australia/Lord_Howe", "2026-04-04T13:00Z", ["2026-04-04T16:30Z"]),
        (
            "*/30 * * * *",
            "America/New_York",
            "2026-11-01T05:10Z",
            ["2026-11-01T05:30Z", "2026-11-01T06:00Z", "2026-11-01T06:30Z"],
        ),
        # With both day fields set, either one is enough.
        ("0 0 13 * 5", "UTC", "2027-01-09T00:00Z", ["2027-01-13T00:00Z", "2027-01-15T00:00Z"]),
    ],
)
def test_cron_slots(expression, zone, after, expected):
    slots = Cron(read_cron(expression), ZoneInfo(zone)).after(at(after))

    assert list(islice(slots, len(expected))) == [at(slot) for slot in expected]


clocks = st.one_of(
    st.builds(Every, st.integers(1, 10**5).map(lambda n: timedelta(seconds=n))),
    st.builds(
        Cron,
        st.sampled_from(["*/20 * * * *", "30 2 * * *", "0,30 1,2,3 * * *", "0 */3 * * *"]).map(
            read_cron
        ),
        st.sampled_from(["UTC", "America/New_York", "Australia/Lord_Howe"]).map(ZoneInfo),
    ),
)
near_a_change_of_clocks = st.builds(
    lambda day, seconds: at(day) + timedelta(seconds=seconds),
    st.sampled_from(["2026-03-08T00:00Z", "2026-11-01T00:00Z", "2026-04-04T08:00Z"]),
    st.integers(0, 12 * 3600),
)


@given(clocks, near_a_change_of_clocks)
def test_slots_only_go_forward_and_agree_with_count_and_before(clock, moment):
    slots = list(islice(clock.after(moment), 6))

    assert all(a < b for a, b in pairwise([moment, *slots]))
    assert [next(clock.after(slot)) for slot in slots[:-1]] == slots[1:]
    assert [clock.before(slot) for slot in slots[1:]] == slots[:-1]
    assert [clock.count(slots[0], slot) for slot in slots] == list(range(6))


def test_every_is_aligned_to_the_epoch():
    assert next(Every(15 * MINUTE).after(at("2027-01-01T10:07:13+05:30"))) == at(
        "2027-01-01T04:45Z"
    )


def test_jitter_is_stable_spread_and_bounded():
    def offsets(**trigger):
        return [schedule(f"job{n}", **trigger).offset.total_seconds() for n in range(200)]

    assert offsets(every="1m") == offsets(every="1m")
    assert 0 <= min(offsets(every="1m")) < 1 < 5 < max(offsets(every="1m")) < 6
    assert 50 < max(offsets(cron="0 3 * * *")) < 60
    assert set(offsets(every="1h", jitter=0)) == {0}


@pytest.mark.parametrize(
    ("trigger", "grace"),
    [
        ({"every": "5m"}, "5m"),
        ({"cron": "0 1 * * *"}, "1h"),
        ({"every": "5m", "grace": "2h"}, "2h"),
    ],
)
def test_grace(trigger, grace):
    assert schedule(**trigger).grace == parse_duration(grace)


def test_an_hours_outage_of_a_ten_second_job_is_one_record_and_one_run():
    first = at("2027-01-01T00:00Z")

    planned = plan(schedule(every="10s", jitter=0), first, first + timedelta(seconds=3605))

    hour = first + 60 * MINUTE
    assert [(f.slot, f.missed_slots) for f in planned.firings] == [(first, 360), (hour, None)]
    assert planned.next_slot == hour + timedelta(seconds=10)


@pytest.mark.parametrize(("now", "missed"), [("01:59", None), ("02:01", 1)])
def test_a_daily_slot_runs_within_its_grace_and_is_recorded_after_it(now, missed):
    slot = at("2027-01-01T01:00Z")

    planned = plan(schedule(cron="0 1 * * *", jitter=0), slot, at(f"2027-01-01T{now}Z"))

    assert [(f.slot, f.missed_slots) for f in planned.firings] == [(slot, missed)]
    assert planned.next_slot == at("2027-01-02T01:00Z")


@given(st.lists(st.integers(0, 5000), max_size=12), st.sampled_from(["10s", "1m", "20m"]))
def test_however_beat_is_delayed_every_slot_is_accounted_for_once(naps, grace):
    every_minute = schedule(every="1m", grace=grace)
    now = expected = next_slot = datetime(2027, 1, 1, tzinfo=UTC)
    for nap in naps:
        now += timedelta(seconds=nap)
        planned = plan(every_minute, next_slot, now)
        for firing in planned.firings:
            assert firing.slot == expected <= now - every_minute.offset
            expected += MINUTE * (firing.missed_slots or 1)
        next_slot = planned.next_slot
        assert next_slot == expected > now - every_minute.offset


@given(st.integers(0, 10**11))
def test_durations_survive_a_round_trip(milliseconds):
    duration = timedelta(milliseconds=milliseconds)

    assert parse_duration(format_duration(duration)) == duration
