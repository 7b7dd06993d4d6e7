from datetime import date, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from matins.definitions.timing.calendars import Calendar
from matins.definitions.timing.clocks import Cron, OnWorkingDays
from matins.definitions.timing.dialects import read_cron
from matins.errors import CalendarError

day, at = date.fromisoformat, datetime.fromisoformat
CHINA = Calendar(country="cn")
SHANGHAI = ZoneInfo("Asia/Shanghai")


def on_working_days(expression, calendar=CHINA):
    return OnWorkingDays(Cron(read_cron(expression), SHANGHAI), calendar, SHANGHAI)


def test_chinas_golden_week_is_off_and_its_make_up_days_are_worked():
    clock = on_working_days("0 0 * * *")

    slots = list(islice(clock.after(at("2025-09-27T00:00+08:00")), 7))

    # Sunday the 28th and Saturday the 11th make up for 1 to 8 October.
    assert [slot.astimezone(SHANGHAI).day for slot in slots] == [28, 29, 30, 9, 10, 11, 13]
    assert clock.count(slots[0], slots[-1]) == 6
    assert clock.before(slots[3]) == slots[2]


@pytest.mark.parametrize(
    ("calendar", "today", "rule", "expected"),
    [
        (CHINA, "2025-10-09", "previous_working_day", "2025-09-30"),
        (CHINA, "2025-10-13", "previous_working_day", "2025-10-11"),
        (CHINA, "2025-10-09", "previous_day", "2025-10-08"),
        (CHINA, "2025-10-09", "latest_working_day", "2025-10-09"),
        (CHINA, "2025-10-08", "latest_working_day", "2025-09-30"),
        (CHINA, "2025-09-30", "next_working_day", "2025-10-09"),
        (CHINA, "2090-01-01", "same_day", "2090-01-01"),
        (Calendar(), "2027-01-04", "previous_working_day", "2027-01-01"),
        (Calendar(country="de-by"), "2027-01-07", "previous_working_day", "2027-01-05"),
        (Calendar(country="DE"), "2027-01-07", "previous_working_day", "2027-01-06"),
        (Calendar(country="SA"), "2027-01-10", "previous_working_day", "2027-01-07"),
        (Calendar(workdays=["2027-01-02"]), "2027-01-04", "previous_working_day", "2027-01-02"),
        (Calendar(holidays=["2027-01-01"]), "2027-01-04", "previous_working_day", "2026-12-31"),
    ],
)
def test_business_dates(calendar, today, rule, expected):
    assert calendar.moved(day(today), rule) == day(expected)


@pytest.mark.parametrize(("country", "year"), [("CN", 2090), ("US", 2150), ("DE", 1986)])
def test_a_year_with_no_data_is_an_error_until_the_workspace_vouches_for_it(country, year):
    with pytest.raises(CalendarError, match=f"{country} has no data for {year}"):
        Calendar(country=country).is_working(date(year, 3, 14))

    assert Calendar(country=country, complete_years=[year]).is_working(date(year, 3, 10))


def test_a_clock_that_never_meets_a_working_day_runs_out():
    assert on_working_days("0 9 * * SAT", Calendar()).next(at("2027-01-01T00:00Z")) is None
