"""The Redis lock, the lease and the epoch, each by itself."""

from datetime import timedelta

import pytest

from matins.errors import DatabaseUnavailable
from matins.runs.lock import Locks
from matins.runs.outcome import Outcome
from matins.runs.transitions import release
from matins.store.database import Database
from matins.store.execution import leases, steps, turns, writes
from matins.store.execution.leases import LeaseLost
from tests.support.waiting import wait_for

MINUTE = timedelta(minutes=1)
STEP = steps.NewStep(kind="model", name="m", tokens=7)
WRITE = writes.NewWrite("agent/1.1", "send", {}, "ask", "key", MINUTE)


def test_one_holder_cannot_release_or_renew_anothers_lock(settings):
    locks = Locks(settings)
    old, new = locks.on("run"), locks.on("run")
    assert (old.acquire(), new.acquire()) == (True, False)
    (name,) = locks.client.keys(f"{settings.redis_prefix}*")
    old.renew(0.01)
    wait_for(new.acquire, "the lock to expire")
    token = locks.client.get(name)

    old.renew(3600)
    old.release()

    assert locks.client.get(name) == token
    assert 0 < locks.client.ttl(name) <= settings.lease_seconds
    new.release()
    new.renew(3600)
    assert not locks.client.exists(name)


@pytest.fixture
def claimed(site):
    site.job(limits={"time": "10m"})
    return leases.claim(site.db, site.fire().id, "old", MINUTE)


def test_a_stale_epoch_changes_nothing(site, claimed):
    assert leases.claim(site.db, claimed.id, "rival", MINUTE) is None
    site.pass_time(claimed)
    current = leases.claim(site.db, claimed.id, "new", MINUTE)

    for change in (
        lambda tx: steps.record(tx, claimed, "agent/1", STEP, MINUTE),
        lambda tx: leases.require(tx, claimed),
        lambda tx: writes.forget(tx, claimed, ["key"]),
        lambda tx: release(site.fleet, claimed, Outcome.failed("stale", "Stale.")),
    ):
        with pytest.raises(LeaseLost), site.db.transaction() as tx:
            change(tx)

    assert leases.renew(site.db, [claimed], MINUTE) == {}
    assert vars(site.get(claimed)).items() <= vars(current).items()
    assert (site.steps(claimed), site.writes(claimed)) == ([], [])


def test_a_statement_whose_answer_was_lost_can_be_sent_again(site, claimed):
    for _ in range(2):
        steps.record(site.db, claimed, "agent/1", STEP, MINUTE)
        with site.db.transaction() as tx:
            assert writes.intend(tx, claimed, WRITE, MINUTE).sent_by(claimed)

    assert (site.get(claimed).tokens, len(site.steps(claimed)), len(site.writes(claimed))) == (
        7,
        1,
        1,
    )


def test_the_lease_is_never_renewed_past_the_time_limit(site, claimed):
    (lasts,) = leases.renew(site.db, [claimed], timedelta(hours=1)).values()

    assert 9 * MINUTE < lasts <= 10 * MINUTE + timedelta(seconds=1)


def test_the_keeper_leaves_a_lease_that_was_renewed_just_in_time(site, claimed):
    with pytest.raises(LeaseLost):
        release(site.fleet, claimed, Outcome.later("Rescued."), expired=True)

    assert site.get(claimed).state == "running"


def test_a_process_frozen_inside_a_transaction_loses_its_locks(site, claimed):
    with pytest.raises(DatabaseUnavailable, match="idle-in-transaction"):  # noqa: PT012, SIM117
        with Database(site.settings.replace(lease_seconds=1)).transaction() as frozen:
            turns.guard(frozen, claimed.job, claimed.lock_name)
            frozen.now()  # This sends it.
            site.pass_time(claimed)

    assert site.get(claimed).state == "queued"
