"""Working days: a country's, from the `holidays` package, and a workspace's own dates."""

from collections.abc import Callable
from datetime import date, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from matins.definitions.documents import Section, Text
from matins.errors import CalendarError, suggest

if TYPE_CHECKING:
    from holidays import HolidayBase

# Their holidays and make-up workdays are decreed a year at a time. For a later year the package
# still answers, with the statutory days alone.
_DECREED_YEARLY = ("CN",)
_DAY = timedelta(days=1)
_NOTICE = 21 * _DAY


def _in_snake_case(words: Any) -> Any:
    return "_".join(words.lower().removeprefix("the ").split()) if isinstance(words, str) else words


DateRule = Annotated[
    Literal[
        "same_day", "previous_day", "previous_working_day", "latest_working_day", "next_working_day"
    ],
    BeforeValidator(_in_snake_case),
]


def _holidays(country: str, year: int | None = None) -> "HolidayBase":
    import holidays  # Slow to import, and most jobs have no calendar.

    code, _, region = country.partition("-")
    # A day can be moved over New Year.
    years = None if year is None else range(year - 1, year + 2)
    return holidays.country_holidays(code, subdiv=region or None, years=years, expand=False)


@lru_cache(maxsize=256)
def check_country(country: str) -> str:
    from holidays import list_supported_countries

    code, dash, region = country.partition("-")
    try:
        code = _holidays(code.upper()).country
    except (NotImplementedError, AttributeError):
        raise ValueError(
            f"there is no country {code!r}; use a code such as CN, DE or US-CA"
        ) from None
    regions = {name.upper(): name for name in list_supported_countries()[code]} if dash else {}
    if dash and region.upper() not in regions:
        raise ValueError(f"{code} has no region {region!r}; {suggest(region, regions.values())}")
    return f"{code}-{regions[region.upper()]}" if dash else code


@lru_cache(maxsize=256)
def _year_of(country: str, year: int) -> tuple[Callable[[date], bool], bool]:
    """What says whether a day is worked, and whether the package really knows that year."""
    days = _holidays(country, year)
    known = days.start_year <= year <= days.end_year
    if days.country in _DECREED_YEARLY:
        known = any(day.year == year for day in days.weekend_workdays)
    return days.is_working_day, known


class Calendar(Section):
    """With no country, every Monday to Friday is worked."""

    country: Annotated[Text, AfterValidator(check_country)] | None = None
    holidays: list[date] = Field(default=[])
    workdays: list[date] = Field(default=[])
    complete_years: list[int] = Field(default=[])

    @model_validator(mode="after")
    def _no_day_is_both(self) -> Self:
        for day in sorted(set(self.holidays) & set(self.workdays)):
            raise ValueError(f"{day} is in both `holidays` and `workdays`; keep one")
        return self

    def gap(self, day: date) -> str | None:
        """Why nobody can say whether this day is worked, if that is so."""
        given = day.year in self.complete_years or day in self.holidays or day in self.workdays
        if given or not self.country or _year_of(self.country, day.year)[1]:
            return None
        return (
            f"the calendar of {self.country} has no data for {day.year}. Upgrade the `holidays` "
            "package, or list that year's dates in the calendar and add it to `complete_years`."
        )

    def gap_ahead(self, today: date) -> str | None:
        """In time to be fixed. China publishes a year's days in the November before."""
        return self.gap(today + _NOTICE)

    def is_working(self, day: date) -> bool:
        """Raises CalendarError rather than guess."""
        if why := self.gap(day):
            raise CalendarError(why)
        if day in self.holidays or day in self.workdays:
            return day in self.workdays
        return _year_of(self.country, day.year)[0](day) if self.country else day.weekday() < 5

    def moved(self, day: date, rule: DateRule) -> date:
        step = _DAY if rule.startswith("next") else -_DAY
        if rule.startswith(("previous", "next")):
            day += step
        while rule.endswith("working_day") and not self.is_working(day):
            day += step
        return day
