"""Cron as people write it. The expected days are worked out from each dialect's own rules."""

from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from matins.definitions.timing.clocks import Cron
from matins.definitions.timing.dialects import read_cron

at = datetime.fromisoformat
MINUTE = timedelta(minutes=1)


def slots(expression, dialect=None, after="2027-01-01T00:00Z", zone="UTC", count=3):
    clock = Cron(read_cron(expression, dialect), ZoneInfo(zone))
    return [slot.astimezone(clock.zone) for slot in islice(clock.after(at(after)), count)]


# 1 January 2027 is a Friday.
@pytest.mark.parametrize(
    ("expression", "dialect", "days"),
    [
        ("@weekly", None, "01-03 01-10 01-17"),
        ("@Monthly", "spring", "02-01 03-01 04-01"),
        ("0 9 * * sat-sun", None, "01-02 01-03 01-09"),
        ("0 9 ? nov-feb sat-mon", None, "01-02 01-03 01-04"),
        ("0 9 30 2 mon", None, "02-01 02-08 02-15"),
        ("0 9 1-7 * */7", None, "01-03 02-07 03-07"),
        ("0 9 * * tue#2", None, "01-12 02-09 03-09"),
        ("0 0 9 ? * 2", "quartz", "01-04 01-11 01-18"),
        ("0 0 9 ? * 2", "spring", "01-05 01-12 01-19"),
        ("0 0 9 ? * 7-2", "quartz", "01-02 01-03 01-04"),
        ("0 0 9 ? * 6L", "quartz", "01-29 02-26 03-26"),
        ("0 0 9 ? * 6L", "spring", "01-30 02-27 03-27"),
        ("0 0 9 ? * 2#1", "quartz", "01-04 02-01 03-01"),
        ("0 0 9 ? * L", "quartz", "01-02 01-09 01-16"),
        ("0 0 9 ? * */3", "quartz", "01-02 01-03 01-06"),
        ("0 0 9 ? * */3", "spring", "01-03 01-04 01-07"),
        ("0 0 9 ? * MON-FRI", None, "01-01 01-04 01-05"),
        ("0 0 9 ? * friL", None, "01-29 02-26 03-26"),
        ("0 0 9 ? * 0", None, "01-03 01-10 01-17"),
        ("0 0 9 1 * MON", "spring", "02-01 03-01 11-01"),
        ("0 0 9 1 * MON", "unix", "01-01 01-04 01-11"),
        ("0 0 9 L-2 * ?", None, "01-29 02-26 03-29"),
        ("0 0 9 LW * ?", None, "01-29 02-26 03-31"),
        ("0 0 9 14W * ?", None, "01-14 02-15 03-15"),
        ("0 0 9 1W 5,8 ?", None, "05-03 08-02 05-01"),
        ("0 0 9 L-1W,10 * ?", None, "01-10 01-29 02-10"),
        ("0 0 12 1/1 * ? *", None, "01-01 01-02 01-03"),
    ],
)
def test_the_days_that_an_expression_picks(expression, dialect, days):
    assert " ".join(f"{slot:%m-%d}" for slot in slots(expression, dialect)) == days


def test_a_year_field_starts_late_and_runs_out():
    assert [slot.year for slot in slots("0 0 0 1 1 ? 2026,2090-2092/2")] == [2090, 2092]
    assert slots("0 0 0 1 1 ? 2026") == []


@pytest.mark.parametrize(
    ("expression", "after", "expected"),
    [
        ("15 30 2 * * ?", "2027-03-14T00:00+01:00", ["03-14 03:00:00", "03-15 02:30:15"]),
        ("15 30 1 * * ?", "2027-11-07T00:00-04:00", ["11-07 01:30:15", "11-08 01:30:15"]),
        ("0 0 0/1 * * ?", "2027-11-07T00:30-04:00", ["11-07 01:00:00", "11-07 01:00:00"]),
        ("*/20 * * * * *", "2027-11-07T01:59:30-04:00", ["11-07 01:59:40", "11-07 01:00:00"]),
    ],
)
def test_a_seconds_field_follows_the_same_daylight_saving_rule(expression, after, expected):
    found = slots(expression, after=after, zone="America/New_York", count=2)

    assert [f"{slot:%m-%d %H:%M:%S}" for slot in found] == expected


@pytest.mark.parametrize(
    ("expression", "dialect", "message"),
    [
        ("0 0 9 ? * 2", None, "spring: at 09:00 on Tuesday; quartz: at 09:00 on Monday"),
        ("0 0 9 * * 1-5", None, "needs a `dialect`"),
        ("0 0 9 1 * MON", None, "needs a `dialect`"),
        ("0 0 9 ? * */2", None, "needs a `dialect`"),
        ("0 0 9 ? * MON/2", "quartz", "Quartz ignores the step in MON/2"),
        ("0 0 9 1 * MON", "quartz", "make one `?`"),
        ("0 0 9 ? * 0", "quartz", "Sunday is 1"),
        ("0 9 * * 1", "quartz", "quartz needs six fields"),
        ("0 0 9 * * ? 2030", "spring", "only the quartz dialect has a seventh field"),
        ("0 0 9 31W * ?", None, "31W is not supported"),
        ("0 0 9 L-30 * ?", None, "L-30 is not supported"),
        ("0 0 9 5C * ?", None, "Quartz's C is not supported"),
        ("H 9 * * *", None, "Jenkins's H is not supported"),
        ("0 9 ? * MON-FRI *", None, "the AWS form"),
        ("0 9 * * ? *", None, "the AWS form"),
        ("0 9 * * * /usr/bin/backup", None, "a command is not supported"),
        ("0 9 * * * root backup", None, "a command is not supported"),
        ("CRON_TZ=UTC 0 9 * * *", None, "set the job's `timezone`"),
        ("@reboot", None, "@reboot is not supported"),
        ("@every 5m", None, "use `every`"),
        ("@dayly", None, "did you mean '@daily'?"),
        ("0 9 * *", None, "expected five fields"),
        ("0 0 0 31 4 *", None, "never fires"),
        ("0 0 0 29 2 ? 2027", None, "never fires"),
        ("0 0 0 1 1 ? 27", None, "bad year"),
        ("*/0 * * * *", None, "bad minute"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_by_name(expression, dialect, message):
    with pytest.raises(ValueError, match="cron|dialect") as refusal:  # noqa: RUF043
        read_cron(expression, dialect)

    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("expression", "dialect", "words"),
    [
        ("30 7 * * 4", None, "At 07:30 on Thursday"),
        ("0 30 7 ? * 4", "quartz", "At 07:30 on Wednesday"),
        ("0 9 1-31 * MON", None, "At 09:00 every day"),
        ("0 0 9 21 * FRI", "spring", "At 09:00 on the 21st day of month if it's on Friday"),
        (
            "0 0 9 15W * ? 2030",
            None,
            "At 09:00 on the weekday nearest the 15th day of every month, in 2030",
        ),
    ],
)
def test_an_expression_in_words(expression, dialect, words):
    assert str(read_cron(expression, dialect)) == words


@given(st.lists(st.text("0123456789*/,-?LW#MONFRI", max_size=5), min_size=5, max_size=7))
def test_any_text_is_either_read_or_refused(fields):
    try:
        assert str(read_cron(" ".join(fields)))
    except ValueError as error:
        assert "cron" in str(error) or "dialect" in str(error)  # noqa: PT017


# Changes at midnight, of half an hour, of two hours, in winter, and one that skips a whole day.
CHANGES = {
    "America/New_York": ("2027-03-14T07:00Z", "2027-11-07T06:00Z"),
    "Europe/Dublin": ("2027-03-28T01:00Z", "2027-10-31T01:00Z"),
    "America/Havana": ("2027-03-14T05:00Z", "2027-11-07T05:00Z"),
    "America/Nuuk": ("2027-03-28T01:00Z", "2027-10-31T01:00Z"),
    "Australia/Lord_Howe": ("2027-04-03T15:00Z", "2027-10-02T15:30Z"),
    "Antarctica/Troll": ("2027-03-28T01:00Z", "2027-10-31T01:00Z"),
    "Pacific/Chatham": ("2027-04-03T14:00Z", "2027-09-25T14:00Z"),
    "Pacific/Apia": ("2011-12-30T10:00Z", "2012-03-31T14:00Z"),
    "Asia/Kathmandu": ("2027-03-14T07:00Z", "2027-11-07T06:00Z"),
}


def field(most):
    some = st.sets(st.sampled_from([0, 1, 2, 3, 15, most]), min_size=1, max_size=3)
    listed = some.map(lambda values: (",".join(map(str, values)), values))
    stepped = st.sampled_from([1, 2, 20]).map(lambda n: (f"*/{n}", range(0, most + 1, n)))
    return listed | stepped


def by_watching_the_clock(minutes, hours, fixed, zone, start, end):
    """Debian's rule, a minute at a time."""
    shown, moment = start.astimezone(zone).replace(tzinfo=None), start
    while (moment := moment + MINUTE) < end:
        wall = moment.astimezone(zone).replace(tzinfo=None)
        due = [shown + n * MINUTE for n in range(1, (wall - shown) // MINUTE + 1)]
        if any(w.minute in minutes and w.hour in hours for w in (due if fixed else [wall])):
            yield moment
        shown = max(shown, wall)


@settings(max_examples=40)
@given(
    field(59),
    field(23),
    st.sampled_from(["{} {} * * *", "0 {} {} * * ?", "0 {} {} * * ? *"]),
    st.sampled_from(sorted(CHANGES)),
    st.integers(0, 1),
    st.integers(-3 * 3600, 3 * 3600),
)
@example(("30", {30}), ("23", {23}), "{} {} * * *", "America/Nuuk", 0, 0)
def test_every_form_in_every_zone_follows_one_rule(minute, hour, form, name, change, seconds):
    zone, change = ZoneInfo(name), at(CHANGES[name][change])
    start, end = change - timedelta(hours=26), change + timedelta(hours=50)
    clock = Cron(read_cron(form.format(minute[0], hour[0])), zone)
    fixed = "*" not in minute[0] + hour[0]
    expected = list(by_watching_the_clock(minute[1], hour[1], fixed, zone, start, end))
    moment = change + timedelta(seconds=seconds)

    found = list(clock.between(start + MINUTE, end))

    assert found == expected
    assert all(a < b and b.tzinfo is UTC for a, b in pairwise(found))
    assert clock.count(start + MINUTE, end) == len(expected)
    assert clock.next(moment) == min(slot for slot in expected if slot > moment)
    if earlier := [slot for slot in expected if slot < moment]:
        assert clock.before(moment) == earlier[-1]


def test_a_long_outage_of_a_fast_clock_is_counted_exactly():
    clock = Cron(read_cron("* * * * * MON-FRI"), ZoneInfo("UTC"))

    assert clock.count(at("2027-01-01T23:59Z"), at("2028-01-01T00:00Z")) == 60 + 260 * 86_400
