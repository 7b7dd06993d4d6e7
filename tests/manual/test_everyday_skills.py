import sqlite3
from contextlib import closing

import pytest

from matins.testing import call
from tests.support.everyday import Pages, results
from tests.support.following import play_programs, type_in
from tests.support.manual import example


@pytest.fixture(autouse=True)
def _databases(site, monkeypatch):
    monkeypatch.setenv("ORDERS_URL", f"sqlite:///{site.root}/orders.db")
    for name in ("orders", "stock"):
        with closing(sqlite3.connect(site.root / f"{name}.db")) as database:
            database.execute(f"CREATE TABLE t AS SELECT '{name}' AS name")


def test_each_section_turns_on_its_skills(site):
    """A site on loopback stands in for example.com."""
    site.write("reports/march.txt", "All is well.")
    with Pages() as pages:
        pages.add("/", "Hello.")
        config = example("everyday-skills", "matins.yaml")
        site.write("matins.yaml", config.replace("[example.com", f"['{pages.place}'"))
        command = example("everyday-skills", "try a skill")
        (page,) = type_in(site, command.replace("https://example.com", pages.address))

    file, query, disk = results(
        site,
        call("read_file", path="reports/march.txt"),
        call("query_database", query="SELECT name FROM t"),
        call("run_disk"),
    )

    assert ("Hello." in page, file["text"]) == (True, "All is well.")
    assert query["rows"] == [{"name": "orders"}]
    assert "%" in disk["stdout"]


def test_each_database_is_queried_by_its_name(site):
    site.write("matins.yaml", example("everyday-skills", "databases"))
    names = ("orders", "stock")

    found = results(
        site, *(call("query_database", database=n, query="SELECT * FROM t") for n in names)
    )

    assert [each["rows"] for each in found] == [[{"name": name}] for name in names]


def test_the_commands_get_only_the_arguments_that_they_allow(site, monkeypatch):
    play_programs(site, monkeypatch, "journalctl", "systemctl")
    site.write("matins.yaml", example("everyday-skills", "commands"))

    journal, refused, restart = results(
        site,
        call("run_journal", unit="nginx"),
        call("run_restart", unit="postgres"),
        call("run_restart", unit="nginx"),
    )

    assert journal["stdout"] == "journalctl --unit=nginx --lines=20\n"
    assert "checkout" in refused
    assert (restart["stdout"], site.runs()[0].verdict) == ("systemctl restart nginx\n", "acted")
