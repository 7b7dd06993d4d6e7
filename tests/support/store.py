"""One migrated schema, emptied after each test: migrating takes longer than most tests do."""

import secrets
from contextlib import contextmanager

from matins.db.database import Database
from matins.db.schema import VERSION_TABLE
from matins.runs.states import TRANSITIONS

TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"


@contextmanager
def trigger_on(db, tables, body, each="ROW"):
    """Postgres runs this PL/pgSQL after each change to those tables."""
    name = f"trigger_{secrets.token_hex(4)}"
    function = f"RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NULL; END $$"
    db.execute(f"CREATE FUNCTION {name}() {function}")
    for table in tables:
        when = f"AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH {each}"
        db.execute(f"CREATE TRIGGER {name} {when} EXECUTE FUNCTION {name}()")
    try:
        yield
    finally:
        db.execute(f"DROP FUNCTION {name} CASCADE")


def only_listed_transitions(db):
    """So every test holds the engine to the table, its plain SQL included."""
    pairs = (f"'{a or ''}>{b}'" for t in TRANSITIONS.values() for a in t.before for b in t.after)
    moved = "concat(OLD.state, '>', NEW.state)"
    unlisted = f"NEW.state <> coalesce(OLD.state, '') AND {moved} NOT IN ({', '.join(pairs)})"
    return trigger_on(db, ["runs"], f"IF {unlisted} THEN RAISE 'no transition %', {moved}; END IF")


class Store:
    def __init__(self, settings):
        self._settings = settings
        self.db = Database(settings)
        self._tables = set(self.db.values(TABLES))
        self._revision = self.db.value(f"SELECT version_num FROM {VERSION_TABLE}")

    @contextmanager
    def lent(self):
        prefix = f"{self._settings.redis_prefix}{secrets.token_hex(4)}:"
        yield self._settings.replace(redis_prefix=prefix)
        for made in set(self.db.values(TABLES)) - self._tables:
            self.db.execute(f"DROP TABLE {made}")
        # One statement, so that foreign keys are checked only once all are empty.
        deletes = (f"d_{t} AS (DELETE FROM {t})" for t in self._tables)
        self.db.execute(f"WITH {', '.join(deletes)} SELECT")
        self.db.execute(f"INSERT INTO {VERSION_TABLE} VALUES (:it)", it=self._revision)
