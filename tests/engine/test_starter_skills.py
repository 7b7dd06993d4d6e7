import pytest

from http_check import http_check
from log_search import search_logs
from matins import SkillError
from prometheus import prometheus_query
from sql_query import sql_query
from tests.support.room import Room


@pytest.fixture
def server():
    with Room() as server:
        yield server


def test_http_check_reaches_only_listed_hosts_and_follows_no_redirect(server, monkeypatch):
    with Room() as other:
        place, elsewhere = (each.address.removeprefix("http://") for each in (server, other))
        monkeypatch.setenv("HTTP_CHECK_HOSTS", f"example.invalid, {place}")
        server.answers = [(302, "Moved.", {"Location": other.address})]

        check = http_check(f"{server.address}/health")

        for url in (other.address, f"http://{place}@{elsewhere}/", f"ftp://{place}"):
            with pytest.raises(SkillError, match="is not in HTTP_CHECK_HOSTS"):
                http_check(url)
    assert (check.status, check.redirects_to, check.body_start) == (302, other.address, '"Moved."')
    assert other.requests == []
    monkeypatch.setenv("HTTP_CHECK_HOSTS", elsewhere)
    assert http_check(other.address).error.startswith("ConnectError")


def test_search_logs(tmp_path, monkeypatch):
    (tmp_path / "app.log").write_bytes(b"ERROR one (a.*)\nfine\nerror \xff two (a.*)\n")
    monkeypatch.setenv("LOG_FILES", f"{tmp_path}/*.log")

    (found,) = search_logs("Error", limit=1)

    assert (found.count, found.last_lines) == (2, ["error \ufffd two (a.*)"])
    assert search_logs("f.*")[0].count == 0
    monkeypatch.setenv("LOG_FILES", f"{tmp_path}/*.txt")
    with pytest.raises(SkillError, match="matches no file"):
        search_logs("error")


def test_sql_query_reads_and_cannot_write(site, monkeypatch):
    monkeypatch.setenv("SQL_URL", site.settings.database)
    site.db.execute(
        "CREATE TABLE orders AS SELECT n, '100%' AS note FROM generate_series(1, 300) n"
    )

    found = sql_query("SELECT * FROM orders WHERE note LIKE '100%' ORDER BY n;")

    assert (found.columns, found.rows[0], len(found.rows), found.more_rows) == (
        ["n", "note"],
        [1, "100%"],
        200,
        True,
    )
    for query in (
        "DELETE FROM orders",
        "SELECT 1; COMMIT; DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING n) SELECT * FROM gone",
    ):
        with pytest.raises(SkillError):
            sql_query(query)
    assert site.db.value("SELECT count(*) FROM orders") == 300


def test_prometheus_query(server, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_URL", f"{server.address}/")
    series = [{"metric": {"n": str(n)}, "value": [1, "1"]} for n in range(101)]
    server.answers = [
        (200, {"status": "success", "data": {"resultType": "vector", "result": series}}),
        (400, {"status": "error", "error": "parse error"}),
    ]

    answer = prometheus_query('up{job="a&b"}')

    assert (answer.result, answer.series_left_out) == (series[:100], 1)
    assert (server.requests[0].path, server.requests[0].query["query"]) == (
        "/api/v1/query",
        'up{job="a&b"}',
    )
    with pytest.raises(SkillError, match="parse error"):
        prometheus_query("up{")
