"""With a lease far longer than any test, only evidence of a death can move a run."""

import pytest

from matins.coordination.client import redis_client
from matins.coordination.presence import Presence
from matins.db.schema import migrate
from matins.embedded.scratch import server_folder
from matins.settings import Settings
from tests.support.flows import look
from tests.support.pgbouncer import PgBouncer
from tests.support.scripts import holder
from tests.support.waiting import wait_for


@pytest.fixture
def pooler(postgres):
    with (
        server_folder() as folder,
        PgBouncer(folder / "pgbouncer", postgres.container.server, 4) as pooler,
    ):
        yield pooler


@pytest.fixture
def settings(request, postgres, celery_broker, tmp_path):
    is_pooled = "pooler" in request.fixturenames
    url = request.getfixturevalue("pooler").url if is_pooled else postgres.config()["url"]
    redis = celery_broker.config()["url"]
    migrate(settings := Settings(workspace=tmp_path, database_url=url, redis_url=redis))
    return settings.replace(lease_seconds=600)


class Fleet:
    """Three workers. One of them, `busy`, is in the middle of a run."""

    def __init__(self, site, start):
        self.site, self.workers = site, start(workers=3)
        site.job(lock="{{ key }}", steps=[look("look") | {"with": {"at": "{{ key }}"}}])
        self.run, self.busy, self.gate = self.begin("first")

    def begin(self, key):
        gate, run = self.site.world.hold(key), self.site.fire(key=key)
        gate.wait_until_reached()
        return run, holder(self.site.get(run), self.workers), gate

    def wait_until_all_are_watched(self):
        """Each has looked since the last came back, if Redis has had many more such questions."""
        presence, redis = Presence(self.site.settings), redis_client(self.site.settings)
        wait_for(lambda: len(presence.workers()) == len(self.workers))
        self.wait_for_looks(redis, 4)

    def wait_for_looks(self, redis, each):
        def looks():
            return redis.info("commandstats")["cmdstat_pubsub|channels"]["calls"]

        enough = looks() + each * len(self.workers)
        wait_for(lambda: looks() >= enough)

    def assert_nothing_is_taken_over(self):
        self.wait_for_looks(redis_client(self.site.settings), 14)
        assert self.site.get(self.run).worker == self.busy.hostname()
        assert [node.events("worker died") for node in self.workers] == [[]] * 3

    def assert_a_death_is_noticed(self):
        self.wait_until_all_are_watched()
        self.busy.kill("SIGKILL")
        wait_for(lambda: self.site.world.visits["first"] == 2)
        self.gate.open()
        assert self.site.wait(self.run, "done").attempts == 2
        assert len(self.site.events(self.run, "claimed")) == 2  # Its lock did not hold it up.


def test_no_restart_freeze_or_cut_connection_takes_a_run_but_a_death_does(
    site, start, postgres, celery_broker
):
    fleet = Fleet(site, start)

    def cut_connections():
        redis_client(site.settings).client_kill_filter(_type="pubsub")

    for fault in (celery_broker.restart, postgres.restart, cut_connections):
        fleet.wait_until_all_are_watched()
        fault()
        fleet.wait_until_all_are_watched()
        fleet.assert_nothing_is_taken_over()
    fleet.busy.kill("SIGSTOP")
    fleet.assert_nothing_is_taken_over()
    celery_broker.restart()  # It cannot connect again, and still nothing says that it has died.
    wait_for(lambda: len(Presence(site.settings).workers()) == 2)
    fleet.assert_nothing_is_taken_over()
    fleet.busy.kill("SIGCONT")

    fleet.assert_a_death_is_noticed()


def test_a_worker_that_cannot_get_back_to_redis_says_so_in_postgres(site, start):
    fleet, redis = Fleet(site, start), redis_client(site.settings)
    fleet.wait_until_all_are_watched()

    redis.execute_command("ACL SETUSER default -subscribe")
    redis.client_kill_filter(_type="pubsub")

    fleet.assert_nothing_is_taken_over()


def test_it_is_the_same_behind_a_pooler_that_restarts(site, start, pooler):
    fleet = Fleet(site, start)
    fleet.wait_until_all_are_watched()

    pooler.stop(), pooler.start()

    fleet.assert_nothing_is_taken_over()
    fleet.assert_a_death_is_noticed()
