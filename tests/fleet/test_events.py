"""Every kind of event, on real processes."""

from collections import Counter

import httpx2
import pytest
import redis

from matins.db.schema import migrate
from tests.support.hooks import SECRET, standard
from tests.support.waiting import wait_for

RECORD = [{"id": "record", "skill": "ask", "with": {"text": "{{ job }} {{ key }}"}}]
EVENTS = 24


@pytest.fixture(autouse=True)
def _secret(monkeypatch):
    monkeypatch.setenv("HOOK", SECRET)


def test_with_two_beats_and_one_killed_each_event_of_every_kind_is_one_run(
    site, start, monkeypatch
):
    monkeypatch.setenv("SHOP", site.settings.database)
    site.db.execute("CREATE TABLE orders (id int)")
    (site.root / "inbox").mkdir()
    table = {"url_env": "SHOP", "query": "SELECT * FROM orders", "cursor": "id", "start": 0}
    triggers = {
        "webhook": {"secret_env": "HOOK"},
        "queue": "orders",
        "file": {"path": "inbox", "settle": "1ms", "every": "1ms"},
        "table": table | {"every": "1ms"},
        "job": "queue",
    }
    for kind, source in triggers.items():
        site.job(kind, triggers=[{kind: source}], steps=RECORD)
    first, console = start(beats=1, consoles=1)
    wait_for(lambda: site.db.value("SELECT holder FROM sources WHERE job = 'queue'"))
    start(workers=1, beats=1)

    def send(numbers):
        for n in numbers:
            for _ in range(2):
                client.post("/hooks/webhook", **standard(n, f"id{n}")).raise_for_status()
            lists.lpush(f"{site.settings.redis_prefix}orders", "{}")
            site.write(f"inbox/{n}", "text")
            site.db.execute("INSERT INTO orders VALUES (:n)", n=n)

    with (
        httpx2.Client(base_url=console.url) as client,
        redis.Redis.from_url(site.settings.redis) as lists,
    ):
        send(range(EVENTS // 2))
        # It dies in the middle of admitting a message that it has taken from the queue.
        with site.db.transaction() as tx:
            wait_for(lambda: len(site.runs("queue")) == EVENTS // 2)
            tx.serialize("turn", "queue", "queue")
            tx.now()  # This sends it.
            lists.lpush(f"{site.settings.redis_prefix}orders", "{}")
            wait_for(lambda: lists.exists(f"{site.settings.redis_prefix}orders:matins-unacked"))
            first.kill()
        send(range(EVENTS // 2, EVENTS))

    expected = dict.fromkeys(triggers, EVENTS) | dict.fromkeys(("queue", "job"), EVENTS + 1)
    wait_for(
        lambda: Counter(run.job for run in site.runs() if run.verdict == "acted") == expected,
        lambda: Counter((run.job, run.state) for run in site.runs()),
    )
    assert Counter(run.job for run in site.runs()) == expected
    assert (
        len({e["text"] for e in site.world.effects}) == len(site.world.effects) == len(site.runs())
    )


class TestWithServersOfItsOwn:
    @pytest.fixture
    def settings(self, settings, postgres, celery_broker):
        redis_url = celery_broker.container.server.url
        own = settings.replace(
            database_url=postgres.container.server.url, redis_url=redis_url, broker_url=redis_url
        )
        migrate(own)
        return own

    def test_a_webhook_needs_postgres_but_not_redis(self, site, start, postgres, celery_broker):
        site.job(triggers=[{"webhook": {"secret_env": "HOOK"}}], steps=RECORD)
        _, console = start(workers=1, consoles=1)

        def post(id):
            return httpx2.post(f"{console.url}/hooks/job", **standard({}, id))

        celery_broker.container.kill()
        assert post("a").status_code == 202
        token = {"Authorization": f"Bearer {site.json('tokens', 'create', 'scraper')['token']}"}
        metrics = httpx2.get(f"{console.url}/metrics", headers=token).text
        assert {"matins_redis_up 0.0", 'matins_lane_slots{lane="batch"} 8.0'} < {
            *metrics.split("\n")
        }
        postgres.container.kill()
        refused = post("b")
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "10")
        assert "127.0.0.1" not in refused.text
        probes = [
            httpx2.get(f"{console.url}/{probe}").status_code for probe in ("healthz", "readyz")
        ]
        assert probes == [200, 503]

        postgres.container.restart()
        celery_broker.container.restart()
        assert [post(id).status_code for id in "ab"] == [200, 202]
        assert [site.wait(run).verdict for run in site.runs()] == ["acted", "acted"]
        assert SECRET not in console.logs()
