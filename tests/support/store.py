"""One migrated schema, emptied after each test: migrating takes longer than most tests do."""

import secrets
from contextlib import contextmanager

from matins.store.database import Database
from matins.store.schema import VERSION_TABLE

TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"


class Store:
    def __init__(self, settings):
        self._settings = settings
        self._db = Database(settings)
        self._tables = set(self._db.values(TABLES))
        self._revision = self._db.value(f"SELECT version_num FROM {VERSION_TABLE}")

    @contextmanager
    def lent(self):
        prefix = f"{self._settings.redis_prefix}{secrets.token_hex(4)}:"
        yield self._settings.replace(redis_prefix=prefix)
        for made in set(self._db.values(TABLES)) - self._tables:
            self._db.execute(f"DROP TABLE {made}")
        # One statement, so that foreign keys are checked only once all are empty.
        deletes = (f"d_{t} AS (DELETE FROM {t})" for t in self._tables)
        self._db.execute(f"WITH {', '.join(deletes)} SELECT")
        self._db.execute(f"INSERT INTO {VERSION_TABLE} VALUES (%(it)s)", it=self._revision)
