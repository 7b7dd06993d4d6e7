"""A worker that is alive keeps its runs, whatever becomes of its connection to Redis."""

import threading
from contextlib import ExitStack

import pytest

from matins.coordination.presence import Presence
from matins.db.system import heartbeats
from matins.db.system.heartbeats import Process
from matins.maintenance.deaths import DeathWatch
from tests.support.waiting import wait_for

LOOKS_TO_BE_SURE = 14


class Watcher(DeathWatch):
    looks = 0

    def _look(self):
        super()._look()
        self.looks += 1

    def wait_for_looks(self, more):
        enough = self.looks + more
        wait_for(lambda: self.looks >= enough)


@pytest.fixture
def watch(site):
    with ExitStack() as stack:

        def watch(name):
            process = Process(heartbeats.name_of(name, 1), "worker", [])
            watcher, stopping = Watcher(site.app, process, name), threading.Event()
            (thread := threading.Thread(target=watcher.watch, args=[stopping])).start()
            stack.callback(thread.join)
            stack.callback(stopping.set)
            return watcher

        yield watch


def held_by(site, worker, lease="1 hour"):
    site.job(lock="{{ key }}")
    run = site.fire()
    site.db.execute(
        """UPDATE runs SET state = 'running', worker = :worker, epoch = 1, attempts = 1,
                           claimed_at = now(), renewed_at = now(), published_at = NULL,
                           lease_until = now() + CAST(:lease AS interval) WHERE id = :id""",
        worker=worker,
        lease=lease,
        id=run.id,
    )
    return run


@pytest.mark.parametrize("trouble", ["its reconnection hangs", "it has moved to another Redis"])
def test_a_worker_that_the_witness_no_longer_sees_goes_on_telling_postgres(
    site, watch, monkeypatch, trouble
):
    run, worker, witness = held_by(site, "one"), watch("one"), watch("two")
    witness.wait_for_looks(LOOKS_TO_BE_SURE)
    presence, over = worker._presence, threading.Event()

    if trouble == "its reconnection hangs":
        monkeypatch.setattr(presence, "announce", lambda _: over.wait())
        presence._subscription.close()
    else:
        presence._prefix += "elsewhere:"
        monkeypatch.setattr(witness._presence, "workers", lambda: {"two"})
    witness.wait_for_looks(LOOKS_TO_BE_SURE)
    over.set()

    assert site.get(run).worker == "one"


def test_a_witness_on_an_old_primary_asks_the_new_one_before_it_acts(site, watch, monkeypatch):
    run, witness = held_by(site, "one"), watch("two")
    (presence := Presence(site.settings)).announce("one")
    witness.wait_for_looks(3)

    monkeypatch.setattr(witness._presence, "workers", lambda: {"two"})
    witness.wait_for_looks(LOOKS_TO_BE_SURE)

    assert site.get(run).worker == "one"
    presence._subscription.close()


def test_a_death_takes_back_no_other_workers_lapsed_lease(site, watch):
    """After an outage, that is for maintenance to judge, once live workers have had time."""
    dead, lapsed = held_by(site, "one"), held_by(site, "two", lease="-1 second")
    (presence := Presence(site.settings)).announce("one")
    watch("two").wait_for_looks(3)

    presence._subscription.close()

    assert site.wait(dead, "queued").headline.endswith("the worker one died.")
    assert site.get(lapsed).worker == "two"
