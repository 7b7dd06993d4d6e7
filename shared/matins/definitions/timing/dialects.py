"""Reads a cron expression in the dialect that it was written in. No form is ever guessed at."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, get_args

from cronsim import CronSimError

from matins.definitions.timing.cron import MOVED_DAY, Rule
from matins.errors import suggest

Dialect = Literal["unix", "spring", "quartz"]
DIALECTS: tuple[Dialect, ...] = get_args(Dialect)

_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_YEARS = range(1970, 2200)
_MACROS = {
    **dict.fromkeys(("@yearly", "@annually"), "0 0 1 1 *"),
    **dict.fromkeys(("@daily", "@midnight"), "0 0 * * *"),
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * SUN",
    "@hourly": "0 * * * *",
}
_UNSUPPORTED = {
    r"^@REBOOT": "@reboot is not supported; use `at` for a single firing",
    r"^@EVERY": "@every is not supported; use `every`, as in `every: 5m`",
    r"^(CRON_)?TZ=": "a TZ= prefix is not supported; set the job's `timezone`",
    r"^(\S+ ){5}(.*(?<![\w*])[/.~][A-Z/]|\S+ [A-Z])": "a command is not supported; remove it",
    r"^(CRON|RATE)\(|^(\S+ \S+ \? \S+ \S+|(\S+ ){4}\?) [\d*]\S*$": "the AWS form, which ends in "
    "a year, is not supported; put `0` in front for the seconds, and set the dialect to quartz",
    r"(^|[ ,])H\b": "Jenkins's H is not supported; use a number, and `jitter` to spread jobs",
    r"~": "a random ~ is not supported; use a number, and `jitter` to spread jobs",
    r"\dC\b": "Quartz's C is not supported; use `days: working`",
}
_RANGE = re.compile(r"(\*|\w*)(?:-(\w+))?(?:/([0-9]+))?", re.ASCII)


class _Unsupported(ValueError):
    """The dialect accepts it, but does not do what it seems to say."""


@lru_cache(maxsize=4096)
def read_cron(expression: str, dialect: Dialect | None = None) -> Rule:
    """Raises ValueError, with the cause and the fix."""
    text = " ".join(expression.split())
    try:
        fields = _fields(text)
        if dialect is None and len(fields) == 6:
            readings = _all_readings(fields)
        else:
            dialect = dialect or ("unix" if len(fields) == 5 else "quartz")
            readings = {dialect: _read(fields, "unix" if text.startswith("@") else dialect)}
    except (ValueError, CronSimError) as error:
        raise ValueError(f"{text!r} is not valid cron: {_lower(str(error))}") from None
    rules = [rule for rule in readings.values() if isinstance(rule, Rule)]
    if len(rules) < len(readings) or len({rule.meaning for rule in rules}) > 1:
        meanings = "; ".join(f"{name}: {_lower(str(rule))}" for name, rule in readings.items())
        raise ValueError(f"{text!r} needs a `dialect`, since they read it differently ({meanings})")
    if not rules[0].ever_fires:
        raise ValueError(f"{text!r} is not valid cron: it never fires")
    return rules[0]


def step_doubt(expression: str) -> str | None:
    """A step never carries over into the next field, so `*/90` is not every 90 minutes."""
    fields = expression.split()
    spans = {"minute": 60, "hour": 24, "day": 31, "month": 12}
    spans = {"second": 60, **spans} if len(fields) > 5 else spans
    for field, (unit, span) in zip(fields, spans.items(), strict=False):
        if (found := re.search(r"/([0-9]+)$", field)) and int(found[1]) > span:
            return (
                f"{field} does not mean every {found[1]} {unit}s, since cron starts again after "
                f"{span}; for a fixed gap, use `every`"
            )
    return None


def _lower(sentence: str) -> str:
    """cronsim's sentences start with a capital, and go in the middle of ours."""
    return re.sub(r"^(At|Bad|Every) ", lambda match: match[0].lower(), sentence)


def _fields(text: str) -> list[str]:
    for pattern, why in _UNSUPPORTED.items():
        if re.search(pattern, text.upper()):
            raise ValueError(why)
    if text.startswith("@") and text.lower() not in _MACROS:
        raise ValueError(f"there is no such macro; {suggest(text.lower(), _MACROS)}")
    fields = _MACROS.get(text.lower(), text).upper().split()
    if not 5 <= len(fields) <= 7:
        raise ValueError(
            "expected five fields (minute, hour, day of month, month, day of week), "
            "six with seconds first, or seven with a year last"
        )
    return fields


def _all_readings(fields: list[str]) -> dict[Dialect, Rule | _Unsupported]:
    """A dialect that would reject the expression cannot be where it came from."""
    readings: dict[Dialect, Rule | _Unsupported] = {}
    rejections = []
    for dialect in DIALECTS:
        try:
            readings[dialect] = _read(fields, dialect)
        except _Unsupported as error:
            readings[dialect] = error
        except (ValueError, CronSimError) as error:
            rejections.append(error)
    if not readings:
        raise rejections[0]
    return readings


def _read(fields: list[str], dialect: Dialect) -> Rule:
    if len(fields) == 5 and dialect != "unix":
        raise ValueError(f"{dialect} needs six fields; put the seconds first")
    if len(fields) == 7 and dialect != "quartz":
        raise ValueError("only the quartz dialect has a seventh field, for the year")
    second, minute, hour, day, month, weekday, *year = (
        ["0", *fields] if len(fields) == 5 else fields
    )
    day, weekday = ("*" if field == "?" else field for field in (day, weekday))
    if dialect == "quartz":
        if "*" not in (day, weekday):
            raise ValueError("Quartz takes a day of the month or a day of the week; make one `?`")
        if stepped := re.search(r"[A-Z]+/\d+", f"{month} {weekday}"):
            raise _Unsupported(f"Quartz ignores the step in {stepped[0]}, so list the values")
    days = day.split(",")
    moved = tuple(term for term in days if MOVED_DAY.fullmatch(term))
    for term in moved:
        # Quartz and Spring each go their own way where the day falls outside a short month.
        if not 1 <= int(term.strip("L-W")) <= 27:
            raise ValueError(f"{term} is not supported; use a number from 1 to 27, or L or LW")
    # Quartz's users write 0/5 where Unix has */5.
    wildcards = ("*",) if len(fields) == 5 else ("*", "/", "0/")
    return Rule(
        second=_plain(second, range(60)),
        minute=_plain(minute, range(60)),
        hour=_plain(hour, range(24)),
        day=",".join(_plain(term, range(1, 32)) for term in days if term not in moved),
        moved_days=moved,
        month=_plain(month, range(1, 13), _MONTHS),
        weekday=",".join(_weekday(term, dialect) for term in weekday.split(",")),
        both_days=dialect != "unix" or day.startswith("*") or weekday.startswith("*"),
        years=_years(*year) if year and year != ["*"] else None,
        fixed_time=not (minute.startswith(wildcards) or hour.startswith(wildcards)),
    )


def _plain(field: str, values: range, names: Sequence[str] = ()) -> str:
    """As cronsim takes it: `/5` has its star, and a range that wraps round is written out."""
    terms = []
    for term in field.split(","):
        if match := _RANGE.fullmatch(term):
            first, last = (_number(part, names, values.start) for part in match.group(1, 2))
            step = int(match[3] or 1)
            if first in values and last in values and step and first > last:
                wrapped = [*range(first, values.stop), *range(values.start, last + 1)]
                term = ",".join(map(str, wrapped[::step]))
            elif match[1] in ("", "*") and match[3] and not match[2]:
                term = f"*/{step}" if step < len(values) else str(values.start)
        terms.append(term)
    return ",".join(terms)


def _number(text: str | None, names: Sequence[str], first: int) -> int:
    """-1, which no field allows, for anything else."""
    if text in names:
        return names.index(text) + first
    return int(text) if text and text.isdecimal() else -1


def _weekday(term: str, dialect: Dialect) -> str:
    """In Unix's numbers, where Sunday is 0 or 7."""

    def renumber(match: re.Match[str]) -> str:
        if match[0] in _DAYS:
            return str(_DAYS.index(match[0]) or (7 if dialect == "spring" else 0))
        if dialect == "quartz" and not 1 <= int(match[0]) <= 7:
            raise ValueError("bad day-of-week; in Quartz, Sunday is 1 and Saturday is 7")
        return str(int(match[0]) - (dialect == "quartz"))

    term = re.sub(rf"(?<![/#\d])[0-9]+|{'|'.join(_DAYS)}", renumber, term)
    if dialect == "quartz" and term == "L":
        return "6"
    if stepped := re.fullmatch(r"(\*|[0-7]?)/(0*[1-9][0-9]*)", term):
        # Where an open range starts and ends is what the dialects disagree on.
        start = int(stepped[1].strip("*") or dialect == "spring")
        days = range(start, 7 if dialect == "quartz" else 8, int(stepped[2]))
        return ",".join(map(str, dict.fromkeys(day % 7 for day in days)))
    if not term.startswith("7-7"):
        term = re.sub(r"^7-", "0-", term)
    return _plain(term, range(7))


def _years(field: str) -> tuple[int, ...]:
    years: set[int] = set()
    for term in field.split(","):
        span = range(0)
        if (match := _RANGE.fullmatch(term)) and (step := int(match[3] or 1)):
            first = _YEARS[0] if match[1] == "*" else _number(match[1], (), 0)
            last = _number(match[2], (), 0) if match[2] else _YEARS[-1] if match[3] else first
            if first in _YEARS and last in _YEARS:
                span = range(first, last + 1, step)
        if not span:
            raise ValueError(f"bad year; use {_YEARS[0]} to {_YEARS[-1]}")
        years.update(span)
    return tuple(sorted(years))
