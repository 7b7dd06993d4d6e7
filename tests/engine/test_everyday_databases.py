import base64
import json
import sqlite3
from contextlib import closing

import pytest

from matins.testing import call
from matins_worker.skills.host import Tenant
from tests.support.everyday import results

COUNT_TO = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {}) "


@pytest.fixture
def shop(site):
    with closing(sqlite3.connect(site.root / "my shop.db")) as db, db:
        db.execute("CREATE TABLE orders (id INTEGER, note TEXT)")
        db.executemany("INSERT INTO orders VALUES (?, '=1+1')", [(n,) for n in range(1, 251)])
    site.config(skills={"databases": {"shop": "sqlite:///my shop.db"}})


def query(sql, **arguments):
    return call("query_database", query=sql, **arguments)


def test_rows_are_bounded_and_values_are_bound(site, shop):
    some, many, none = results(
        site,
        query(
            "select id, :text AS t, ' :id 5%' AS u FROM orders WHERE id IN :ids; -- :why",
            params={"ids": [2], "text": "'; DROP TABLE orders"},
        ),
        query("SELECT * FROM orders"),
        query("SELECT * FROM orders WHERE id < 0", attach="none.csv"),
    )

    assert some == {
        "columns": ["id", "t", "u"],
        "rows": [{"id": 2, "t": "'; DROP TABLE orders", "u": " :id 5%"}],
        **{"row_count": 1, "more_rows": False, "file": None},
    }
    assert (len(many["rows"]), many["row_count"], many["more_rows"]) == (100, None, True)
    assert (none["row_count"], none["file"]) == (0, None)
    assert "Databases: shop (sqlite)." in str(site.model.requests[0].body["tools"])


def test_an_attachment_has_every_row_or_is_refused(site, shop):
    skill = site.worker.library.catalogue().skills["query_database"]
    with site.worker.library.host_for(skill, Tenant()) as host:
        whole, long, wide, misnamed = (
            host.call(skill, {"query": sql, "attach": name}, {}, 30)
            for sql, name in (
                ("SELECT * FROM orders", "orders.csv"),
                (COUNT_TO.format(10**9) + "SELECT n FROM c", "long.csv"),
                ("SELECT hex(zeroblob(50000)) FROM orders", "wide.csv"),
                ("SELECT 1", "../orders.csv"),
            )
        )

    content = base64.b64decode(whole.files[0]["content"])
    assert whole.value["file"] == {"file": "orders.csv", "size": len(content)}
    assert (whole.value["row_count"], len(whole.value["rows"])) == (250, 100)
    assert content.decode("utf-8-sig").splitlines()[::250] == ['"id","note"', '250,"\'=1+1"']
    assert "limit of 100,000 rows" in long.message
    assert "limit of 5 MiB" in wide.message
    assert "cannot name a file" in misnamed.message


def test_sqlite_is_only_read(site, shop):
    url = "sqlite:///my shop.db"
    site.config(
        skills={"databases": {"shop": {"url": url, "timeout": "200ms"}, "typo": "sqlite:///no.db"}}
    )
    before = (site.root / "my shop.db").read_bytes()
    refusals = {
        "WITH x AS (SELECT 1) DELETE FROM orders": "readonly database",
        "VACUUM INTO 'copy.db'": "only a query",
        "SELECT 1; DELETE FROM orders": "one statement only",
        COUNT_TO.format(10**12) + "SELECT max(n) FROM c": "statement timeout",
        "SELECT :id": "`params` needs a value",
        "SELECT id, id FROM orders": "the same name",
    }

    *refused, unnamed, missing = results(
        site,
        *(query(sql, database="shop") for sql in refusals),
        query("SELECT 1"),
        query("SELECT 1", database="typo"),
    )

    for error, expected in zip(refused, refusals.values(), strict=True):
        assert expected in error
    assert unnamed == "Say which `database`: shop, typo."
    assert missing == "cannot connect to the database typo: unable to open database file"
    assert {path.name: path.read_bytes() for path in site.root.glob("*.db")} == {
        "my shop.db": before
    }


def test_postgres_is_only_read(site):
    site.db.execute("CREATE TABLE sales AS SELECT 12.50 AS total, date '2027-01-04' AS day")
    site.db.execute("CREATE SEQUENCE sale_numbers")
    site.config(skills={"databases": {"own": {"url": site.settings.database, "timeout": "1s"}}})
    try:
        rows, counted, hidden, slow = results(
            site,
            query(
                "SELECT *, 'infinity'::date AS never, 7::numeric AS n FROM sales "
                "WHERE day >= :since AND day = :since::date",
                params={"since": "2027-01-04"},
            ),
            query("SELECT nextval('sale_numbers')"),
            # To a lexer that takes \' for an escape, this is one statement.
            query(r"SELECT '\'; COMMIT; DELETE FROM sales; --'"),
            query("SELECT pg_sleep(60)"),
        )
        left = site.db.values("SELECT count(*) FROM sales")
    finally:
        site.db.execute("DROP TABLE sales")
        site.db.execute("DROP SEQUENCE sale_numbers")

    assert rows["rows"] == [{"total": 12.5, "day": "2027-01-04", "never": "infinity", "n": 7}]
    assert "in a read-only transaction" in counted
    assert ("multiple commands" in hidden, left) == (True, [1])
    assert "statement timeout" in slow


def test_a_job_with_secrets_reaches_only_the_databases_that_they_open(site, shop, monkeypatch):
    monkeypatch.setenv("SHOP_URL", "sqlite:///./my shop.db")
    monkeypatch.setenv("OTHER_URL", "sqlite:///././my shop.db")
    site.config(skills={"databases": {"shop": "${SHOP_URL}", "other": "${OTHER_URL}"}})
    calls = [query("SELECT 1 AS one", database=name) for name in ("shop", "other")]

    own, other = results(site, *calls, secrets=["SHOP_URL"])

    assert own["rows"] == [{"one": 1}]
    assert other == "skills.databases.other needs OTHER_URL: add that to the job's `secrets`."
    assert results(site, *calls) == [own, own]


def test_a_url_that_cannot_be_used_is_explained_and_not_shown(site):
    urls = {
        "driver": f"postgresql+pg8000://ann:pw1@/shop?unix_sock={site.root}/none",
        "dialect": "nosuch://ann:pw1@/shop",
        "down": f"postgresql://ann:pw1@/shop?host={site.root}",
    }
    site.config(skills={"databases": urls})

    driver, dialect, down = results(site, *(query("SELECT 1", database=name) for name in urls))

    assert driver == "the database driver needs a driver: pip install pg8000"
    assert dialect.endswith("install the SQLAlchemy package for nosuch")
    assert down.startswith("cannot connect to the database down: ")
    assert "pw1" not in json.dumps(site.model.requests[-1].body)
