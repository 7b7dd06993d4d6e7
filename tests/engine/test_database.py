"""The connection layer: what it prepares, and what it takes for an outage."""

from contextlib import closing

import psycopg
import pytest

from matins.errors import DatabaseUnavailable
from matins.store.database import Database


@pytest.fixture
def db(settings):
    with closing(Database(settings)) as db:
        db.execute("CREATE TABLE notes (id int PRIMARY KEY, text text)")
        yield db


def add(sql, id, text=""):
    sql.execute("INSERT INTO notes VALUES (%(id)s, %(text)s)", id=id, text=text)


def test_a_held_statement_that_fails_undoes_all_and_leaves_the_connection_usable(db):
    backend = db.value("SELECT pg_backend_pid()")

    with pytest.raises(psycopg.errors.UniqueViolation), db.transaction() as tx:  # noqa: PT012
        add(tx, 1)
        add(tx, 1)
        tx.execute("DELETE FROM notes")  # It is never reached, and so never prepared.
    add(db, 2, "100% $1 %(id)s")

    assert db.values("SELECT text FROM notes") == ["100% $1 %(id)s"]
    db.execute("DELETE FROM notes")
    assert db.value("SELECT pg_backend_pid()") == backend


def test_statements_larger_than_the_sockets_buffers_pass_both_ways(db):
    text = "x" * 8_000_000
    with db.transaction() as tx:
        for id in range(3):
            tx.execute("SELECT %(text)s::text", text=text)
            add(tx, id, text)

    assert db.values("SELECT text FROM notes") == [text] * 3


def test_a_migration_that_changes_a_prepared_result_costs_only_a_connection(db):
    add(db, 1)
    assert db.value("SELECT id FROM notes") == 1
    db.execute("ALTER TABLE notes ALTER id TYPE text")

    with pytest.raises(DatabaseUnavailable):
        db.value("SELECT id FROM notes")
    assert db.value("SELECT id FROM notes") == "1"


def test_a_missing_extension_is_no_outage(db):
    with pytest.raises(psycopg.DatabaseError, match="not available"):
        db.execute("CREATE EXTENSION absent")
