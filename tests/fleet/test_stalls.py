"""A server, or another process, that goes quiet without hanging up."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from matins.app_context import AppContext
from matins.db.database import Database
from matins.db.execution import runs
from matins.testing import call, finish
from tests.support.flows import look
from tests.support.nodes import BeatNode, WorkerNode
from tests.support.proxy import Proxy
from tests.support.scripts import look_then
from tests.support.waiting import wait_for

RENEWED = "SELECT renewed_at FROM runs WHERE id = :id"


@pytest.fixture
def node(site):
    """Starts a worker or a beat with settings of its own."""
    started = []

    def node(kind, **settings):
        started.append(kind.start(site.settings.replace(**settings), f"node{len(started)}"))
        assert started[-1].ready()
        return started[-1]

    yield node
    for each in started:
        each.teardown()


def test_a_full_pool_and_a_locked_row_cost_no_other_run_its_lease(site, node):
    node(WorkerNode, database_connections=2, lease_seconds=3)
    site.job()
    site.job("fan", steps=[look("item", for_each={"items": "range(10)", "concurrency": 10})])
    site.model.script = [call("look"), finish("no-op")]
    looking, items = site.world.hold("look"), site.world.hold("item", count=10)
    healthy, fan = site.fire(), site.fire("fan")
    looking.wait_until_reached()
    items.wait_until_reached()

    with (
        closing(Database(site.settings.replace(lease_seconds=600))) as db,
        db.transaction() as paused,
    ):
        paused.serialize("turn", "fan", "fan")
        runs.get(paused, paused.value("SELECT id FROM runs WHERE parent_id IS NOT NULL"), lock=True)
        items.open()
        seen = set()
        wait_for(lambda: seen.add(site.db.value(RENEWED, id=healthy.id)) or len(seen) > 5)

    looking.open()
    assert (site.wait(healthy).verdict, site.get(healthy).attempts) == ("no-op", 1)
    assert site.wait(fan, "done").verdict == "no-op"


def test_a_worker_and_a_beat_outlive_connections_to_postgres_that_go_quiet(site, node):
    site.job()
    site.job("clock", triggers=[{"every": "1s"}], steps=[{"id": "it", "rule": "true"}])
    site.model.script = look_then("ask")
    with Proxy(site.settings.database_url) as proxy:
        quick = {"database_url": proxy.url, "database_timeout_seconds": 2, "lease_seconds": 9}
        node(WorkerNode, **quick)
        beat = node(BeatNode, **quick)
        gate, run = site.world.hold("after effect"), site.fire()
        gate.wait_until_reached()

        proxy.swallow()
        gate.open()

        assert (site.wait(run).verdict, site.get(run).attempts) == ("acted", 1)
        assert "no answer within 2s" in beat.wait_for_event("clock stopped")[0]["error"]
        since = site.db.now()
        wait_for(lambda: any(r.verdict and r.created_at > since for r in site.runs("clock")))
    assert (len(site.world.effects), len(site.model.requests)) == (1, 3)


def test_a_worker_outlives_connections_to_redis_that_go_quiet(site, node):
    site.job(steps=[look("it")])
    with Proxy(site.settings.redis_url) as proxy:
        node(WorkerNode, redis_url=proxy.url, broker_url=proxy.url)
        assert site.wait(site.fire()).verdict == "no-op"

        proxy.swallow()

        assert site.wait(site.fire()).verdict == "no-op"


def test_admission_never_waits_for_the_broker(site):
    site.job(lock="{{ key }}")
    with Proxy(site.settings.redis_url) as proxy, ThreadPoolExecutor() as threads:
        proxy.swallow(new_too=True)
        site.app = AppContext(site.settings.replace(broker_url=proxy.url))

        # Each would take at least the broker's timeout of 5 s.
        fired = threads.submit(lambda: [site.fire() for _ in range(60)])

        assert {run.state for run in fired.result(timeout=60)} == {"queued"}
