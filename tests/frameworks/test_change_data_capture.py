"""The manual's recipe, on Debezium's real Postgres connector."""

import json
import os
import shutil
import sys
from contextlib import contextmanager

import psycopg
import pytest

from matins.embedded.scratch import server_folder
from matins.embedded.servers import Postgres
from matins.processes import Child
from tests.support.following import bash, console_url
from tests.support.manual import example
from tests.support.site import REPOSITORY
from tests.support.waiting import wait_for

pytestmark = pytest.mark.skipif(
    not shutil.which("java"), reason="needs Java: apt-get install default-jre-headless"
)

ORDERS = """
CREATE TABLE orders (id int PRIMARY KEY, state text, total numeric(8, 2));
INSERT INTO orders VALUES (6, 'refunded', 3), (7, 'paid', 9.5);
"""


@pytest.fixture
def shop(monkeypatch):
    """A connection to the reader's database, prepared as the page says."""
    monkeypatch.setenv("DB_PASSWORD", "a-password-for-debezium")
    with server_folder() as folder, Postgres(folder / "postgres") as server:
        with psycopg.connect(server.url, autocommit=True) as admin:
            admin.execute("CREATE DATABASE shop")
            login = {
                f"PG{name.upper()}": str(getattr(admin.info, name))
                for name in ("host", "port", "user", "password")
            }
        login["PATH"] = f"{server.program('psql').parent}:{os.environ['PATH']}"
        bash(f'psql shop -c "{ORDERS}"', **login)
        bash(example("change-data-capture", "prepare the database"), **login)
        server.stop()
        server.start()
        with psycopg.connect(server.url, dbname="shop", autocommit=True) as shop:
            yield shop


@pytest.fixture
def debezium(site, room, shop, monkeypatch):
    secret = bash(example("change-data-capture", "make a secret")).strip()
    monkeypatch.setenv("DEBEZIUM_SECRET", secret)
    site.write("jobs/refunds.yaml", example("change-data-capture", "jobs/refunds.yaml"))
    site.apply()
    with console_url(site) as url:
        properties = example("change-data-capture", "application.properties")
        for theirs, ours in {
            "db.example.com": f"127.0.0.1\ndebezium.source.database.port={shop.info.port}",
            "https://matins.example.com": url,
        }.items():
            assert theirs in properties
            properties = properties.replace(theirs, ours)
        yield Debezium(site.root / "debezium", properties, shop)


class Debezium:
    def __init__(self, folder, properties, shop):
        self.folder, self.properties, self.shop = folder, properties, shop
        (folder / "data").mkdir(parents=True)

    @contextmanager
    def running(self, hang_after=0):
        """The end of the block kills it."""
        (self.folder / "application.properties").write_text(self.properties)
        (self.folder / "answers").write_text("")
        self.child = Child(
            [sys.executable, "-m", "tests.frameworks.debezium_server", str(hang_after)],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(REPOSITORY)},
        )
        try:
            yield
        finally:
            self.child.kill()
        wait_for(lambda: not self.connections(), "Postgres to release the replication slot")

    def connections(self):
        return [state for (state,) in self.shop.execute("SELECT state FROM pg_stat_replication")]

    def answers(self):
        """The id of the run that the console named for each change, since the last start."""
        lines = (self.folder / "answers").read_text().split("\n")[:-1]
        return [json.loads(line)["id"] for line in lines]

    def has_saved_an_offset(self):
        """It does after its first batch, and then once a minute."""
        return any(file.stat().st_size for file in (self.folder / "data").iterdir())

    def wait_for(self, condition):
        wait_for(lambda: condition() or not self.child.alive, "Debezium")
        assert self.child.alive

    def wait_until_streaming(self):
        self.wait_for(lambda: "streaming" in self.connections())


def outcomes(site):
    runs = [site.work(run) for run in site.runs()]
    return [(run.event["type"], run.reason or run.state) for run in runs]


def test_a_refund_is_told_once_though_the_connector_is_killed(site, room, shop, debezium):
    with debezium.running(hang_after=3):
        debezium.wait_until_streaming()
        shop.execute("INSERT INTO orders VALUES (8, 'new', 20)")
        debezium.wait_for(debezium.has_saved_an_offset)
        shop.execute("UPDATE orders SET state = 'paid' WHERE id = 8")
        shop.execute("UPDATE orders SET state = 'refunded' WHERE id = 7")
        debezium.wait_for(lambda: len(debezium.answers()) == 3)
    refund = debezium.answers()[-1]
    site.work(site.runs()[-1])
    site.deliver()
    assert room.said("headline") == ["Order 7 was refunded, for 9.50."]

    shop.execute("UPDATE orders SET total = 4 WHERE id = 6")
    shop.execute("TRUNCATE orders")  # By default, the connector skips it.
    shop.execute("INSERT INTO orders VALUES (9, 'refunded', 1)")
    shop.execute("DELETE FROM orders WHERE id = 9")
    with debezium.running():
        debezium.wait_for(lambda: site.runs()[-1].event["type"] == "delete")

    assert refund in debezium.answers()
    assert outcomes(site) == [
        ("insert", "filtered"),
        ("update", "filtered"),
        ("update", "done"),
        ("update", "filtered"),
        ("insert", "filtered"),
        ("delete", "filtered"),
    ]
    site.deliver()
    assert room.said("headline") == ["Order 7 was refunded, for 9.50."]


def test_a_snapshot_that_starts_over_and_a_truncate_fire_once(site, shop, debezium):
    debezium.properties = debezium.properties.replace("debezium.source.snapshot.mode=no_data\n", "")
    debezium.properties += "debezium.source.skipped.operations=none\n"
    with debezium.running(hang_after=1):
        debezium.wait_for(debezium.answers)
    (first,) = debezium.answers()

    shop.execute("CREATE TABLE moves_the_position_in_the_log ()")
    with debezium.running():
        debezium.wait_until_streaming()
        shop.execute("TRUNCATE orders")
        debezium.wait_for(lambda: site.runs()[-1].event["type"] == "truncate")

    assert first in debezium.answers()
    assert outcomes(site) == [("snapshot", "filtered")] * 2 + [("truncate", "filtered")]
    assert {run.event["table"] for run in site.runs()} == {"orders"}
