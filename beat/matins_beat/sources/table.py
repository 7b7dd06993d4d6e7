"""One event for each row of a query, read in the order of a cursor column.

Cursor values are taken before their transactions commit, so rows do not appear in that order.
Each poll therefore starts from where the cursor stood a look-back ago, that value included, and
skips the rows that it has seen. It works alike for times, serial numbers and sortable ids.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_jsonable_python

from matins.db import foreign
from matins.definitions.triggers import Table, read_variable
from matins.redaction import conceal_url
from matins_beat.poll import Poll

_MARKS_PER_LOOK_BACK = 10


@dataclass
class Place:
    origin: list[Any]
    floor: Any
    # How far the cursor had got, and when.
    marks: list[list[Any]] = field(default_factory=list)

    def move(self, passed: set[Any] | None, began: float, look_back: float) -> None:
        """A scan has seen every row that took its value a look-back before the scan began.

        `passed` holds the values that it went by, if it stopped short of the end.
        """
        for at, value in self.marks:
            if at <= began - look_back and (passed is None or value in passed):
                self.floor = value
        self.marks = [mark for mark in self.marks if mark[0] > began - look_back]

    def mark(self, value: Any, now: float, look_back: float) -> None:
        at, last = self.marks[-1] if self.marks else (0, self.floor)
        if value != last and now - at >= look_back / _MARKS_PER_LOOK_BACK:
            self.marks = [*self.marks, [now, value]]


def read(poll: Poll, source: Table) -> None:
    origin = [source.cursor, source.start]
    place = Place(origin, None if source.start == "beginning" else source.start)
    if poll.place and poll.place["origin"] == origin:
        place = Place(**poll.place)
    with foreign.reading(conceal_url(read_variable(source.url_env)), source) as reader:
        _scan(poll, source, reader, place)


def _scan(poll: Poll, source: Table, reader: foreign.Reader, place: Place) -> None:
    db, wall_clock = poll.app.db, reader.wall_clock()
    began, marked = db.now(), {value for _, value in place.marks}
    passed, reached, finished = set(), None, False
    try:
        for page in reader.pages(place.floor):
            rows = {f"{source.name} {r[source.id]} {_steady(r[source.cursor])}": r for r in page}
            unseen = dict(poll.unseen(rows))
            for id, row in rows.items():
                if id in unseen:
                    poll.deliver(id, _as_json(row), "row")
                if not _is_ahead(row[source.cursor], began, wall_clock):
                    reached = _steady(row[source.cursor])
                    passed |= {reached} & marked
        finished = True
    finally:
        look_back = source.look_back.total_seconds()
        place.move(None if finished else passed, began.timestamp(), look_back)
        if reached is not None:
            place.mark(reached, db.now().timestamp(), look_back)
        poll.save(vars(place))


def _steady(value: Any) -> float | str:
    """A cursor value as JSON keeps it, and the same whatever zone the connection is in."""
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    return value if isinstance(value, int | float) else str(value)


def _is_ahead(value: Any, now: datetime, wall_clock: datetime) -> bool:
    """One row that is dated next year must not hide every row until then."""
    if isinstance(value, int):
        return False
    try:  # SQLite's times are text.
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return str(value) == "infinity"
    return moment > (now if moment.tzinfo else wall_clock)


def _as_json(row: foreign.Row) -> Any:
    return to_jsonable_python(row, fallback=str, bytes_mode="hex", inf_nan_mode="null")
