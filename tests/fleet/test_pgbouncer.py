"""Everything through a pooler in transaction mode, with four connections to Postgres in all."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from matins.app_context import AppContext
from matins.db.schema import migrate
from matins.embedded.scratch import server_folder
from matins.runs.admission import fire
from matins.runs.firing import Firing
from matins.settings import Settings
from tests.support.flows import write
from tests.support.pgbouncer import PgBouncer
from tests.support.scripts import holder, look_then
from tests.support.waiting import wait_for

CONNECTIONS = 4
IN_USE = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"


@pytest.fixture
def settings(settings, postgres):
    with (
        server_folder() as folder,
        PgBouncer(folder / "pgbouncer", postgres.container.server, CONNECTIONS) as pooler,
    ):
        migrate(Settings(database_url=pooler.url))
        yield settings.replace(database_url=pooler.url)


def test_a_fleet_and_hundreds_of_clients_share_a_few_connections(site, start, room, postgres):
    site.model.script = look_then("resend")
    site.job()
    site.job("clock", triggers=[{"every": "1s"}], steps=[{"id": "it", "rule": "true"}])
    site.job("fan", steps=[write("it", "item {{ item }}", "resend", for_each="range(3)")])
    *workers, _ = start(workers=2, beats=1)
    gate = site.world.hold("after effect")
    run = site.fire()
    gate.wait_until_reached()

    holder(site.get(run), workers).kill()
    postgres.restart()
    # These clients share one interpreter, so any may stall for longer than the workers' lease.
    patient = site.settings.replace(lease_seconds=60)
    with ExitStack() as stack, ThreadPoolExecutor(20) as threads:
        wait_for(lambda: site.world.visits["after effect"] == 2, "the write to be sent again")
        fleets = list(threads.map(lambda _: stack.enter_context(AppContext(patient)), range(200)))
        firing = Firing(trigger="manual", key="the same")
        (fan,) = {
            each.id: each for each in threads.map(lambda f: fire(f, "fan", firing), fleets)
        }.values()
        assert site.db.value(IN_USE) <= CONNECTIONS

    assert [site.wait(each, "done").verdict for each in (run, fan)] == ["acted"] * 2
    assert (site.get(fan).firings, len(site.world.effects)) == (200, 4)
    wait_for(lambda: {"job", "fan"} <= set(room.said("job")), "the verdicts")
    assert any(run.verdict == "no-op" for run in site.runs("clock"))
    # The pooler drops the option that selects a scratch schema.
    refused = site.command("matins", "run", "job", "--dry-run", check=False)
    assert ("through a pooler" in refused.stderr, len(site.runs("job"))) == (True, 1)
