"""The Redis lock, the lease and the epoch, each by itself."""

from datetime import UTC, datetime, timedelta

import pytest

from matins.coordination.lock import Locks
from matins.db.database import Database
from matins.db.execution import leases, lock_queue, steps, writes
from matins.db.execution.leases import LeaseLost
from matins.db.execution.spend import Account, Amount
from matins.errors import DatabaseUnavailable
from matins.maintenance import recovery
from matins.outcome import Outcome
from matins.runs.transitions import release, release_alone
from tests.support.waiting import wait_for

MINUTE = timedelta(minutes=1)
NOW = datetime.now(UTC)
PLACE = {"position": "agent/1", "attempt": 1, "retry": 0, "worker": "old"}
STEP = steps.Step(kind="model", name="m", tokens=7, **PLACE, started_at=NOW, finished_at=NOW)
ACCOUNT = Account(spent=Amount(7), held=Amount(), risked=Amount())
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

    assert steps.save(site.db, claimed, ACCOUNT, "skills", STEP) is None
    assert steps.save(site.db, claimed, ACCOUNT, "skills") is None
    assert leases.state_of(site.db, claimed) is None
    with pytest.raises(LeaseLost), site.db.transaction() as tx:
        release(tx, site.app, claimed, Outcome.failed("stale", "Stale."))
    assert leases.renew(site.db, [claimed], MINUTE) == {}
    assert vars(site.get(claimed)).items() <= vars(current).items()
    assert (site.steps(claimed), site.writes(claimed)) == ([], [])


def test_a_statement_whose_answer_was_lost_can_be_sent_again(site, claimed):
    for _ in range(2):
        steps.save(site.db, claimed, ACCOUNT, None, STEP)
        with site.db.transaction() as tx:
            assert writes.intend(tx, claimed, WRITE, MINUTE).sent_by(claimed)

    assert (site.get(claimed).tokens, site.get(claimed).spent_tokens) == (7, 7)
    assert (len(site.steps(claimed)), len(site.writes(claimed))) == (1, 1)


def test_the_lease_is_never_renewed_past_the_time_limit(site, claimed):
    (lasts,) = leases.renew(site.db, [claimed], timedelta(hours=1)).values()

    assert 9 * MINUTE < lasts <= 10 * MINUTE + timedelta(seconds=1)


def test_maintenance_leaves_a_lease_that_was_renewed_just_in_time(site, claimed):
    with pytest.raises(LeaseLost):
        release_alone(site.app, claimed, Outcome.later("Rescued."), expired=True)

    assert site.get(claimed).state == "running"


def test_a_process_frozen_inside_a_transaction_loses_its_locks(site, claimed):
    with pytest.raises(DatabaseUnavailable, match="idle-in-transaction"):  # noqa: PT012, SIM117
        with Database(site.settings.replace(lease_seconds=1)).transaction() as frozen:
            lock_queue.guard(frozen, claimed.job, claimed.lock_name)
            site.pass_time(claimed)

    assert site.get(claimed).state == "queued"


def test_runs_that_lose_a_worker_together_are_charged_only_from_the_fifth_time(site):
    site.job(lock="{{ key }}", limits={"attempts": 1})
    pair, states = [site.fire(), site.fire()], []

    for number in range(5):
        for run in pair:
            assert leases.claim(site.db, run.id, f"worker{number}", -MINUTE)
        recovery.rescue_expired(site.app)
        states.append({site.get(run).state for run in pair})

    assert states == [{"queued"}] * 4 + [{"failed"}]
