"""Time zones by name, and what someone meant who wrote one that is none."""

import re
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from zoneinfo import ZoneInfo, available_timezones

# Cities that are in no zone's name, and abbreviations. Some have more than one usual meaning.
_KNOWN_AS = {
    "Asia/Shanghai": "beijing peking china shenzhen guangzhou hangzhou chengdu bjt cst",
    "Asia/Kolkata": "delhi new_delhi mumbai bangalore bengaluru chennai india ist",
    "Asia/Tokyo": "jst osaka",
    "Asia/Seoul": "kst",
    "Asia/Singapore": "sgt",
    "Asia/Hong_Kong": "hkt",
    "Australia/Sydney": "aest aedt",
    "Europe/Berlin": "cest frankfurt munich",
    "Europe/London": "bst",
    "Europe/Moscow": "msk",
    "America/New_York": "et est edt washington boston",
    "America/Chicago": "ct cst cdt dallas austin",
    "America/Denver": "mt mst mdt",
    "America/Los_Angeles": "pt pst pdt san_francisco seattle",
}
_OFFSET = re.compile(r"(?:(?:etc/)?(?:utc|gmt))?_?([+-]?)(\d\d?)(?::?(\d\d))?")


def check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        meant = " or ".join(map(repr, _meant(name.strip().lower().replace(" ", "_"))))
        hint = f"did you mean {meant}?" if meant else "use a name such as Europe/Berlin"
        raise ValueError(f"unknown time zone {name!r}; {hint}") from None
    return name


def zone_doubt(name: str) -> str | None:
    """For a zone that exists, and is seldom the one that was meant."""
    if found := re.fullmatch(r"Etc/GMT\+([1-9]\d?)", name):
        hours = found[1]
        return f"{name} is {hours} hours behind UTC; for ahead of it, write Etc/GMT-{hours}"
    if name in ("EST", "MST"):
        return f"{name} has no summer time; for that, write {_known_as(name.lower())[0]}"
    return None


def _meant(text: str) -> list[str]:
    zones = {zone.lower(): zone for zone in sorted(available_timezones())}
    if found := _OFFSET.fullmatch(text):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return _at_offset(-offset if found[1] == "-" else offset, [*zones.values()])
    cities = {key.rpartition("/")[2]: zone for key, zone in zones.items() if "/" in key}
    city = text.rpartition("/")[2]
    if text in zones:
        return [zones[text]]
    # A name that is only somewhat alike is on the other side of the world.
    alike = get_close_matches(city, cities, n=1, cutoff=0.8)
    return _known_as(city) or [cities[each] for each in alike]


def _known_as(word: str) -> list[str]:
    return [zone for zone, words in _KNOWN_AS.items() if word in words.split()]


def _at_offset(offset: timedelta, zones: list[str]) -> list[str]:
    """One that is there all year."""
    seasons = [datetime(datetime.now(UTC).year, month, 1, tzinfo=UTC) for month in (1, 7)]
    ordered = [*_KNOWN_AS, "UTC", *sorted(zones, key=lambda zone: not zone.startswith("Etc/"))]
    return [
        zone
        for zone in ordered
        if all(moment.astimezone(ZoneInfo(zone)).utcoffset() == offset for moment in seasons)
    ][:1]
