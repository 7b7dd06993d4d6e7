"""One connection to Postgres, which sends several statements in one round trip.

It uses psycopg's libpq layer: a cursor costs more than most of these statements do.
"""

import itertools
import re
import select
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Dumper, Loader, PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.types.string import TextLoader

_MOST_PREPARED = 300
# A plan that was made while a table was small would otherwise last until it is next analysed.
_STATEMENTS_A_PLAN = 2000
_JUST_NOW = 0.02
_SYNC, _ERROR = int(ExecStatus.PIPELINE_SYNC), int(ExecStatus.FATAL_ERROR)
_ABORTED, _IDLE = int(ExecStatus.PIPELINE_ABORTED), int(TransactionStatus.IDLE)


class _AnyText(Dumper):
    """`text` cannot hold NUL or a lone surrogate, and models and skills produce both."""

    def dump(self, obj: str) -> bytes:
        return obj.replace("\0", "\ufffd").encode(errors="replace")


class _UtcTime(Loader):
    """Python adds to a zoned time by the wall clock, so never use the session's zone."""

    def load(self, data: Buffer) -> datetime:
        return datetime.fromisoformat(bytes(data).decode()).astimezone(UTC)


ADAPTERS = AdaptersMap(psycopg.adapters)
ADAPTERS.register_dumper(str, _AnyText)
ADAPTERS.register_loader("uuid", TextLoader)
ADAPTERS.register_loader("timestamptz", _UtcTime)


class Statement(NamedTuple):
    text: str
    params: Mapping[str, Any] = {}


# Called with a row's columns by name. None takes the first column alone.
RowMaker = Callable[..., Any] | None


_Key = tuple[bytes, tuple[int, ...] | None]  # A statement's text, and its parameters' types.


class _Bound(NamedTuple):
    key: _Key
    values: Any
    formats: Any


class Connection:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        # A pooler answers with a process id of its own, and may lose what was prepared.
        (backend,) = connection.execute("SELECT pg_backend_pid()").fetchall()[0]
        self._most_prepared = _MOST_PREPARED if backend == connection.info.backend_pid else 0
        self._prepared: dict[_Key, bytes] = {}
        self._names = (b"s%d" % number for number in itertools.count())
        self._sent = 0
        self._connection, self._pg = connection, connection.pgconn
        self._transformer = Transformer(connection)
        self._poller = select.poll()
        self._poller.register(self._pg.socket, select.POLLIN)
        self._used_at = 0.0
        self.in_step = True  # False after an exchange that was cut short.

    def was_hung_up_on(self) -> bool:
        """An idle connection has nothing to read otherwise, so this needs no round trip."""
        return time.monotonic() - self._used_at > _JUST_NOW and bool(self._poller.poll(0))

    def fetch(self, statements: Sequence[Statement], make: RowMaker) -> list[Any]:
        """The rows of the last. After an error, the rest are not executed."""
        bound = [self._bind(each) for each in statements]  # A bad value must send nothing.
        self._sent += len(bound)
        self.in_step = False
        if len(bound) == 1 and (name := self._prepared.get(bound[0].key)):
            # This gives up the GIL once, and a pipeline does so several times.
            results = [self._pg.exec_prepared(name, bound[0].values, bound[0].formats)]
        else:
            results = self._pipe(bound)
        self.in_step, self._used_at = not self._pg.status, time.monotonic()
        _raise_first_error(results)
        return self._rows(results[-1], make)

    def _pipe(self, statements: list[_Bound]) -> list[PGresult]:
        self._pg.enter_pipeline_mode()
        preparing: list[_Key | None] = []  # For each result.
        for key, values, formats in statements:
            text, types = key
            if key not in self._prepared and len(self._prepared) < self._most_prepared:
                self._prepared[key] = next(self._names)
                self._pg.send_prepare(self._prepared[key], text, types)
                preparing.append(key)
            if name := self._prepared.get(key):
                self._pg.send_query_prepared(name, values, formats)
            else:
                self._pg.send_query_params(text, values, types, formats)
            preparing.append(None)
        results = self._await_results()
        self._pg.exit_pipeline_mode()
        for prepared, result in zip(preparing, results, strict=True):
            if prepared and result.status in (_ERROR, _ABORTED):
                del self._prepared[prepared]
        return results

    def _rows(self, result: PGresult, make: RowMaker) -> list[Any]:
        if not result.ntuples:
            return []
        self._transformer.set_pgresult(result)
        rows = self._transformer.load_rows(0, result.ntuples, tuple)
        if make is None:
            return [row[0] for row in rows]
        names = _as_keywords(tuple(map(result.fname, range(result.nfields))))
        return [make(**dict(zip(names, row, strict=True))) for row in rows]

    def tidy(self) -> bool:
        """Roll back whatever is open. False if it is of no more use, and has been closed."""
        try:
            if self.in_step and self._pg.transaction_status != _IDLE:
                self.fetch([Statement("ROLLBACK")], None)
            if self.in_step and self._prepared and self._sent > _STATEMENTS_A_PLAN:
                self._sent = 0
                self.fetch([Statement("DISCARD PLANS")], None)
        except psycopg.Error:
            self.in_step = False
        if not self.in_step:
            self.close()
        return self.in_step

    def close(self) -> None:
        self._connection.close()

    def _bind(self, statement: Statement) -> _Bound:
        text, names = _numbered(statement.text)
        if not names:
            return _Bound((text, None), None, None)
        values = [statement.params[name] for name in names]
        dumped = self._transformer.dump_sequence(values, [PyFormat.AUTO] * len(values))
        return _Bound((text, self._transformer.types), dumped, self._transformer.formats)

    def _await_results(self) -> list[PGresult]:
        pg = self._pg
        results: list[PGresult] = []
        try:
            pg.pipeline_sync()
            while pg.flush():  # Read meanwhile, or both ends could wait to write.
                either = select.poll()
                either.register(pg.socket, select.POLLIN | select.POLLOUT)
                either.poll()
                pg.consume_input()
            while True:
                if pg.is_busy():
                    self._poller.poll()
                    pg.consume_input()
                elif result := pg.get_result():
                    if result.status == _SYNC:
                        return results
                    results.append(result)
                    pg.get_result()  # None, which ends each statement's.
                elif pg.status:
                    raise psycopg.OperationalError("the connection is lost")
        except psycopg.OperationalError:
            _raise_first_error(results)  # The server's last words say more.
            raise


def _raise_first_error(results: list[PGresult]) -> None:
    for result in results:
        if result.status == _ERROR:
            raise error_from_result(result)


@lru_cache(maxsize=1024)
def _as_keywords(columns: tuple[bytes, ...]) -> list[str]:
    """Python matches a keyword that is not interned by comparing it with each parameter's name."""
    return [sys.intern(name.decode()) for name in columns]


@lru_cache(maxsize=1024)
def _numbered(text: str) -> tuple[bytes, list[str]]:
    """With `$1` for `%(name)s`, and the names in that order."""
    names = list(dict.fromkeys(name for name in re.findall(r"%%|%\((\w+)\)s", text) if name))
    text = re.sub(r"%%|%\((\w+)\)s", lambda m: f"${names.index(m[1]) + 1}" if m[1] else "%", text)
    return text.encode(), names
