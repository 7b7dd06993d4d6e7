"""Debezium's change events. Pure."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

# Debezium Server's RabbitMQ sink sends the word `default` in place of a tombstone's null.
TOMBSTONES = (b"", b"default")

_TYPES = {
    **{"c": "insert", "u": "update", "d": "delete"},
    **{"r": "snapshot", "t": "truncate", "m": "message"},
}
_ORIGIN = ("connector", "name", "db", "schema", "table", "collection")
# Each connector's place in its log. The rest of `source` can differ when a change is sent again.
_POSITIONS = (
    *("lsn", "gtid", "file", "pos", "row"),  # Postgres; MySQL and MariaDB.
    *("change_lsn", "commit_lsn", "event_serial_no"),  # SQL Server and Db2.
    *("scn", "commit_scn", "rs_id", "ssn"),  # Oracle.
)
# MongoDB's is a time and an ordinal within it. Any other connector has at least the time.
_TIME = ("ts_ms", "ord")
_CONTENT = ("before", "after", "updateDescription", "message")
_TIMES = {"ts_ms", "ts_us", "ts_ns"}


@dataclass(frozen=True)
class Change:
    id: str
    type: str
    table: str | None
    envelope: dict[str, Any]


def read_change(value: Any) -> Change | None:
    """None for a tombstone, a heartbeat, or word of a transaction or of a schema's change.

    Raises ValueError for anything else that is no change event.
    """
    if isinstance(value, dict) and value.keys() == {"schema", "payload"}:
        value = value["payload"]
    match value:
        case {"op": str(op), "source": dict(source)} if op in _TYPES:
            table = source.get("table") or source.get("collection") or None
            return Change(_id(value), _TYPES[op], table, value)
        case None | {"status": "BEGIN" | "END", "event_count": _} | {"source": dict(), "ddl": _}:
            return None
        case dict() if value and value.keys() <= _TIMES:
            return None
    raise ValueError(
        "it has no `op` and `source`, as Debezium's envelope does. Have the connector send JSON, "
        "with no ExtractNewRecordState transform and no CloudEvents"
    )


def _id(change: dict[str, Any]) -> str:
    """A position alone will not do: the rows of one statement can share it.

    A snapshot that is begun again has a new position, so its rows are known by their content.
    """
    source = change["source"]
    position = {key: source[key] for key in _POSITIONS if source.get(key) is not None}
    position = position or {key: source.get(key) for key in _TIME}
    identity = [
        [source.get(key) for key in _ORIGIN],
        change["op"],
        None if change["op"] == "r" else position,
        [change.get(key) for key in _CONTENT],
    ]
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    return f"change {digest[:32]}"
