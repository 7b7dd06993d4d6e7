import json
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import httpx2
import pytest
from fastapi.testclient import TestClient
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from matins.coordination.client import redis_client
from matins.maintenance.triggers import admit_chained
from matins_beat.clock import fire_due
from matins_beat.polling import Poller
from matins_console.app import create_app
from tests.support.flows import write
from tests.support.following import bash, console_url, type_in, worker_running
from tests.support.hooks import SECRET, UPGRADE, github
from tests.support.manual import example
from tests.support.waiting import wait_for

BODY = "owner: sre@example.com\nsteps: [{id: fine, rule: 'true'}]\n"
QUICK = {"mode": "quick"}


@pytest.fixture
def builds(site, monkeypatch):
    monkeypatch.setenv("BUILDS_TOKEN", SECRET)
    site.write("jobs/builds.yaml", example("triggers", "jobs/builds.yaml"))
    site.apply()


def write_clocks(site):
    site.write("calendars/office.yaml", example("triggers", "calendars/office.yaml"))
    site.write("jobs/clocks.yaml", BODY + example("triggers", "clocks"))


def test_a_failed_build_is_told_once_however_often_it_is_sent(site, room, builds):
    with console_url(site) as url:
        send = example("triggers", "send an event").replace("http://127.0.0.1:8470", url)
        first, again = (json.loads(bash(send)) for _ in range(2))
        send = send.replace("failure", "success").replace("build-7", "build-8")
        passed = json.loads(bash(send))

    assert (again["id"], passed["reason"]) == (first["id"], "filtered")
    assert site.work(site.runs()[0]).verdict == "acted"
    site.deliver()
    assert room.said("headline") == ["Build 7 failed."]


def test_an_event_that_asks_for_http2_keeps_its_body(site, builds):
    headers = UPGRADE | {"Authorization": f"Bearer {SECRET}"}

    with console_url(site) as url:
        httpx2.post(f"{url}/hooks/builds", json={"status": "success"}, headers=headers, timeout=30)

    assert [run.input for run in site.runs()] == [{"status": "success"}]


def test_a_refused_event_leaves_no_run_and_can_be_sent_again(site, builds, monkeypatch):
    site.app.settings = site.settings.replace(max_backlog=1)

    def send(build, result="failure"):
        headers = {"Authorization": f"Bearer {SECRET}", "Idempotency-Key": str(build)}
        body = {"build": build, "result": result}
        answer = client.post("/hooks/builds", json=body, headers=headers)
        return answer.status_code, "Retry-After" in answer.headers

    with TestClient(create_app(site.app)) as client:
        assert [send(1), send(2), send(3, "success")] == [(202, False), (429, True), (202, False)]
        site.work(site.runs()[0])
        with monkeypatch.context() as unset:
            unset.delenv("BUILDS_TOKEN")
            assert send(2) == (503, True)
        assert [run.input["build"] for run in site.runs()] == [1, 3]
        assert [send(2), send(2)] == [(202, False), (200, False)]


@pytest.mark.parametrize(
    ("slot", "inputs", "business_date"),
    [
        pytest.param("2026-11-27 07:45", [], None, id="before eight"),
        pytest.param("2026-11-27 18:00", [{}, QUICK], "2026-11-26", id="a last Friday"),
        pytest.param("2026-11-28 09:00", [{}, QUICK], "2026-11-27", id="a Saturday that is worked"),
        pytest.param("2026-12-31 09:00", [QUICK], "2026-12-30", id="a holiday"),
        pytest.param("2099-03-01 09:00", [{}, QUICK], "2099-02-27", id="once, on a Sunday"),
    ],
)
def test_the_clocks_fire_by_the_calendar(site, clock, slot, inputs, business_date):
    slot = datetime.fromisoformat(f"{slot}+08:00")
    clock.set(slot - timedelta(minutes=1))
    write_clocks(site)
    site.apply()

    clock.advance("2m")
    fire_due(site.app)

    assert site.runs()
    runs = [site.work(run) for run in site.runs() if run.reason != "filtered"]
    assert sorted((run.input for run in runs), key=len) == inputs
    for run in runs:
        assert (run.verdict, run.slot, str(run.business_date)) == ("no-op", slot, business_date)


def test_a_backfill_lists_and_then_runs_each_day_of_march(site, clock):
    site.job("report", triggers=[{"cron": "0 9 * * *"}], steps=[{"id": "fine", "rule": "true"}])

    with worker_running(site):
        listed, _ = type_in(site, example("triggers", "backfill"))

    assert "2026-03-31" in listed
    assert [(run.slot.day, run.verdict) for run in site.runs()] == [
        (day, "no-op") for day in range(1, 32)
    ]


def test_each_kind_of_event_starts_a_run(site, clock, monkeypatch):
    queue = f"{site.settings.redis_prefix}orders"  # Other tests share this Redis.
    monkeypatch.setenv("GITHUB_SECRET", SECRET)
    monkeypatch.setenv("ORDERS_URL", site.settings.redis)
    monkeypatch.setenv("SHOP_URL", f"sqlite:///{site.root}/shop.db")
    triggers = example("triggers", "events").replace("name: orders", f"name: '{queue}'")
    site.write("jobs/events.yaml", BODY + triggers.replace("settle: 10s", "settle: 1ms"))
    site.job("inspection", steps=[write("it")])

    with TestClient(create_app(site.app)) as client:
        for ref in ("refs/heads/main", "refs/heads/draft"):
            client.post("/hooks/events", **github(json.dumps({"ref": ref}).encode(), id=ref))
    with redis_client(site.settings) as redis:
        redis.lpush(queue, '{"order": 7}')
    site.write("inbox/march.csv", "a,b")
    with closing(sqlite3.connect(site.root / "shop.db")) as shop:
        shop.executescript(
            """CREATE TABLE orders (id, total, state, paid_at);
            INSERT INTO orders VALUES
                (1, 5, 'paid', '2026-12-31'), (2, 6, 'paid', '2027-01-02'),
                (3, 7, 'open', '2027-01-02')"""
        )
    site.run([], "inspection")
    admit_chained(site.app)
    poller = Poller(site.app)

    def all_have_fired():
        site.db.execute("UPDATE sources SET due_at = now()")
        poller.poll_due()
        return len(site.runs("events")) >= 6

    try:
        wait_for(all_have_fired, lambda: site.db.values("SELECT error FROM sources"))
    finally:
        poller.stop()

    runs = [site.work(run) for run in site.runs("events") if run.reason != "filtered"]
    inputs = {run.trigger: run.input for run in runs}
    assert [run.verdict for run in runs] == ["no-op"] * 5
    assert inputs.pop("file")["path"] == "inbox/march.csv"
    assert inputs == {
        "webhook": {"ref": "refs/heads/main"},
        "queue": {"order": 7},
        "table": {"id": 2, "total": 6, "paid_at": "2027-01-02"},
        "job": {"number": 1},
    }


def test_the_triggers_pass_check_and_fit_the_schema(site, room, builds):
    (site.root / "skills/probes.py").unlink()
    write_clocks(site)
    # Whatever year it is, the calendar must have no gap to warn of.
    calendar = site.root / "calendars/office.yaml"
    calendar.write_text(calendar.read_text().replace("CN", "DE"))
    site.write("jobs/events.yaml", BODY + example("triggers", "events"))
    site.write("jobs/inspection.yaml", BODY)

    checked = site.command("matins", "check")

    assert checked.stderr == ""
    assert "builds: On a token webhook" in checked.stdout
    schema = Draft202012Validator(site.json("schema"))
    for file in (site.root / "jobs").iterdir():
        spec = json.loads(json.dumps(YAML(typ="safe").load(file), default=str))
        assert list(schema.iter_errors(spec)) == []
        assert not schema.is_valid(spec | {"triggers": [{"every": "often"}]})
        assert not schema.is_valid(spec | {"trigger": []})
