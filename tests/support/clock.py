"""Moves the engine's time, and does what maintenance would have done by then."""

from datetime import UTC, datetime

from matins.db.clock import set_clock
from matins.durations import parse_duration
from matins.maintenance.timers import fire_timers

MONDAY = datetime(2027, 3, 1, tzinfo=UTC)


class Clock:
    def __init__(self, site):
        self._site = site
        set_clock(site.db, MONDAY.replace(hour=12))

    def set(self, moment):
        set_clock(self._site.db, moment)
        fire_timers(self._site.app)
        self._site.deliver()

    def advance(self, duration):
        self.set(self._site.db.now() + parse_duration(duration))
