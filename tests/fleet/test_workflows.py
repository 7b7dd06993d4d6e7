"""Workflows on real workers, with some killed part-way."""

import shutil
from collections import Counter

import httpx2
import pytest

from matins.db.workflow import items
from matins.embedded.servers import free_port
from matins_cli.demo.jenkins import SampleJenkins
from matins_cli.demo.sample import SampleService
from tests.support.flows import children, look
from tests.support.hooks import SECRET, standard
from tests.support.release import REQUIREMENT, release_script
from tests.support.scripts import holder
from tests.support.site import REPOSITORY
from tests.support.waiting import wait_for


@pytest.fixture
def settings(settings):
    url = f"http://127.0.0.1:{free_port()}"
    return settings.replace(console_url=url, link_secret="the secret that signs links")


@pytest.fixture
def outside(monkeypatch):
    with SampleService() as service, SampleJenkins() as jenkins:
        monkeypatch.setenv("SERVICES_URL", service.address)
        monkeypatch.setenv("JENKINS_URL", jenkins.address)
        monkeypatch.setenv("RELEASE_SECRET", SECRET)
        yield service, jenkins


def test_the_starter_release_job_from_webhook_to_sign_off(site, start, room, outside):
    service, jenkins = outside
    shutil.copytree(REPOSITORY / "prompts", site.root / "prompts")
    for name in ("_api", "code_host"):
        shutil.copy(REPOSITORY / f"skills/{name}.py", site.root / "skills")
    # The read-back waits out the call's deadline, and the polls their interval.
    skill, job = ((REPOSITORY / p).read_text() for p in ("skills/jenkins.py", "jobs/release.yaml"))
    site.write("skills/jenkins.py", skill.replace('timeout="30s"', 'timeout="4s"'))
    site.write("jobs/release.yaml", job.replace("every: 10s", "every: 1ms"))
    site.apply()
    site.model.script = release_script
    jenkins.on_build = lambda: site.world.reach("build")
    gate = site.world.hold("build")
    *workers, console = start(workers=2, consoles=1)

    httpx2.post(f"{console.url}/hooks/release", **standard(REQUIREMENT)).raise_for_status()
    gate.wait_until_reached()
    (run,) = site.runs()
    holder(run, workers).kill()
    gate.open()
    question = wait_for(
        lambda: next((m for m in room.messages if m["event"] == "approval"), None), site.runs
    )
    assert service.received["/releases"] == {}
    assert "Refunds are untested." in httpx2.get(question["approve_url"]).text
    httpx2.post(question["approve_url"], data={"name": "Ann"}).raise_for_status()

    assert site.wait(run, "done").verdict == "acted"
    assert [build.result for build in jenkins.builds] == ["FAILURE", "SUCCESS"]
    changes = [(c["module"], c["change"]) for c in service.received["/changes"].values()]
    assert sorted(changes) == [
        (module, change)
        for module in ("checkout", "payments", "search")
        for change in ("Fix the discount.", "Take cards.")
    ]
    assert changes.index(("payments", "Take cards.")) < changes.index(("checkout", "Take cards."))
    assert list(service.received["/releases"].values()) == [{"branch": "release-SHOP-7"}]
    # One to understand, two plans, two turns for each of six tasks, and one review.
    assert len(site.model.requests) == 16
    wait_for(
        lambda: room.said("event") == ["message", "approval", "verdict"], lambda: room.messages
    )


ORDERS = '''
import os
import psycopg
from matins import Context, skill
from probes import reach

@skill.write(idempotent=True, timeout="60s")
def close_unpaid(ctx: Context, shard: int, of: int) -> int:
    with psycopg.connect(os.environ["SHOP"], autocommit=True) as shop:
        unpaid = "SELECT id FROM orders WHERE state = 'unpaid' AND id %% %s = %s ORDER BY id"
        for n, (order,) in enumerate(shop.execute(unpaid, [of, shard]).fetchall()):
            if n == 20:
                reach("halfway")
            shop.execute(
                """WITH closed AS (UPDATE orders SET state = 'closed'
                                   WHERE id = %s AND state = 'unpaid' RETURNING id)
                   INSERT INTO ledger SELECT id, %s FROM closed""",
                [order, ctx.idempotency_key],
            )
        mine = "SELECT count(*) FROM ledger WHERE key = %s"
        return shop.execute(mine, [ctx.idempotency_key]).fetchone()[0]
'''


def test_unpaid_orders_are_closed_once_in_eight_shards_though_a_worker_dies(
    site, start, monkeypatch
):
    monkeypatch.setenv("SHOP", site.settings.database)
    site.db.execute("CREATE TABLE ledger (id int, key text)")
    site.db.execute(
        """CREATE TABLE orders AS SELECT id, CASE WHEN id % 5 = 0 THEN 'paid' ELSE 'unpaid' END
           AS state FROM generate_series(1, 400) id"""
    )
    site.write("skills/orders.py", ORDERS)
    arguments = {"shard": "{{ item }}", "of": "{{ total }}"}
    site.job(
        steps=[{"id": "close", "for_each": "range(8)", "skill": "close_unpaid", "with": arguments}]
    )
    gate = site.world.hold("halfway", 2)
    (first,) = start(workers=1, options=["--concurrency=2"])
    run = site.fire()

    gate.wait_until_reached()
    taken = {child.id for child in items.live_children(site.db, run.id) if child.worker}
    first.kill()
    # One slot is enough, since the parent holds none while it waits.
    (second,) = start(workers=1, options=["--concurrency=1"])

    run = site.wait(run, "done")
    assert (run.verdict, run.output, run.tokens) == ("acted", [40] * 8, 0)
    assert Counter(site.db.values("SELECT id FROM ledger")) == {n: 1 for n in range(401) if n % 5}
    assert set(site.db.values("SELECT id FROM runs WHERE losses = 1")) == taken
    assert {child["attempts"] for child in children(site, run)} == {1}
    assert len(taken) == 2
    assert len({line["child"] for line in second.events("calling skill")}) == 8


def test_parallel_steps_run_on_different_workers_and_an_approval_outlives_them_all(
    site, start, room
):
    remind = {"remind": {"every": "1s"}, "message": "Go?"}
    both = [look("a", **{"with": {"at": "both"}}), look("b", needs=[], **{"with": {"at": "both"}})]
    site.job(steps=[*both, {"id": "ok", "needs": ["a", "b"], "approval": remind}])
    gate = site.world.hold("both", 2)
    workers = start(workers=2, options=["--concurrency=1"])
    run = site.fire()

    gate.wait_until_reached()
    assert len({child.worker for child in items.live_children(site.db, run.id)}) == 2
    gate.open()
    wait_for(lambda: site.get(run).reason == "approval")
    for worker in workers:
        worker.kill()
        worker.process.wait()
    since = site.db.now()
    start(workers=1)

    wait_for(lambda: site.db.value("SELECT noticed_at FROM questions") > since)
    site.json("approve", run.id)
    assert site.wait(run, "done").verdict == "no-op"
    wait_for(lambda: "reminder" in room.said("reason"))
