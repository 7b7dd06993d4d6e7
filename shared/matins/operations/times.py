"""Times in the past, as people type them."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from matins.definitions.timing.clocks import TICK, midnight, read_time
from matins.durations import parse_duration
from matins.errors import MatinsError

UTC = ZoneInfo("UTC")


def past_time(
    option: str, value: str | None, now: datetime, zone: ZoneInfo = UTC
) -> datetime | None:
    """A time in the `zone` unless it says otherwise, or a duration such as 2h for that long ago."""
    if value is None:
        return None
    try:
        return now - parse_duration(value)
    except OverflowError:
        raise MatinsError(f"{option}: {value} is too long ago") from None
    except ValueError:
        try:
            return read_time(option, value, zone)
        except MatinsError as error:
            raise MatinsError(f"{error}; or give an age, such as 2h or 7d") from None


def stretch(
    since: str | None, until: str | None, now: datetime, zone: ZoneInfo = UTC
) -> tuple[datetime | None, datetime | None]:
    """Both ends are included, and a date as the end means all of that day."""
    start, end = past_time("--since", since, now, zone), past_time("--until", until, now, zone)
    if until and (after := end_of_day(until, zone)):
        end = after - TICK
    if start and end and start > end:
        raise MatinsError("--since must not be later than --until")
    return start, end


def end_of_day(text: str, zone: ZoneInfo) -> datetime | None:
    """None unless the text is just a date."""
    try:
        return midnight(date.fromisoformat(text.strip()) + timedelta(days=1), zone)
    except (ValueError, OverflowError):
        return None
