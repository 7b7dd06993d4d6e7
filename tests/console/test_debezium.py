"""`format: debezium`, as Debezium Server's HTTP sink sends it. The queues' tests have the rest."""

import itertools

import pytest
from fastapi.testclient import TestClient

from matins_console.app import create_app
from tests.support.changes import SOURCES, change, sent_again, with_schema
from tests.support.flows import texts, write
from tests.support.hooks import SECRET, standard


@pytest.fixture
def post(site, monkeypatch):
    """The sink draws a new id for each delivery."""
    monkeypatch.setenv("HOOK", SECRET)
    say = write("say", "{{ event.type }} {{ event.table }} {{ (input.after or input.before).id }}")
    site.job(triggers=[{"webhook": {"secret_env": "HOOK", "format": "debezium"}}], steps=[say])
    ids = itertools.count()
    with TestClient(create_app(site.app)) as client:
        yield lambda body: client.post("/hooks/job", **standard(body, f"msg_{next(ids)}"))


@pytest.mark.parametrize("connector", SOURCES)
def test_each_change_fires_once_with_or_without_its_schema(site, post, connector):
    events = [change(op, 1, connector) for op in "rcud"]

    first = [post(with_schema(event)).status_code for event in events]
    again = [post(sent_again(event)).status_code for event in events]

    assert (first, again) == ([202] * 4, [200] * 4)
    assert [site.work(run).input for run in site.runs()] == events
    assert texts(site) == [
        f"{kind} orders 1" for kind in ("snapshot", "insert", "update", "delete")
    ]


@pytest.mark.parametrize(
    ("one", "other", "runs"),
    [
        (change("u"), change("u", lsn=3302), 2),
        (change("u", 1, "mysql"), change("u", 1, "mysql", pos=411), 2),
        (change("u", 1, "mongodb"), change("u", 1, "mongodb", ts_ms=1), 2),
        (change("c", 1), change("c", 2), 2),
        (change("t"), change("t", table="lines"), 2),
        (change("c"), change("c", name="another-server"), 2),
        (change("r", 1), change("r", 2), 2),
        (change("r", snapshot="first"), change("r", lsn=9000, ts_ms=1, snapshot="last"), 1),
    ],
)
def test_a_change_is_known_by_its_position_and_its_row(site, post, one, other, runs):
    post(one), post(other)

    assert len(site.runs()) == runs


@pytest.mark.parametrize(
    "body",
    [
        *(b"", b"null", with_schema(None), [], {"ts_ms": 1}, with_schema({"ts_ms": 1})),
        {"status": "END", "id": "771:3301", "event_count": 2, "data_collections": []},
        {"source": change()["source"], "databaseName": "shop", "ddl": "ALTER", "tableChanges": []},
    ],
)
def test_tombstones_heartbeats_and_the_like_are_taken_and_leave_nothing(site, post, body):
    answer = post(body)

    assert (answer.status_code, answer.json(), site.runs()) == (200, [], [])


def test_a_batch_fires_in_order_and_what_is_no_change_fails_without_stopping_the_connector(
    site, post
):
    answer = post([change(row=1), {"id": 7, "state": "paid"}, change(row=2), change(row=1)])

    assert answer.status_code == post(b"\x00avro").status_code == 202
    assert [each["state"] for each in answer.json()] == ["queued", "failed", "queued", "queued"]
    assert [run.reason for run in site.runs()] == [None, "bad_event", None, "bad_event"]
    assert "no ExtractNewRecordState" in site.runs()[1].headline
