from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import psycopg
import pytest

from matins.db.registry import schedules
from matins.errors import MatinsError
from matins.maintenance import recovery
from matins.operations import settling
from matins.runs.admission import fire
from matins.runs.firing import Firing
from matins.testing import call, finish
from matins_beat import clock
from matins_beat.clock import fire_due

NOTHING = [finish("no-op")]
SLOT = datetime.fromisoformat("2027-01-04T09:00+08:00")


def test_the_key_is_by_hand_else_the_template_else_the_slot_else_the_id(site):
    site.job("plain", overlap="queue")
    site.job("keyed", overlap="queue", key="order-{{ input.id }}")

    assert site.fire("keyed", key="K", input={"id": 1}, slot=SLOT).key == "K"
    assert site.fire("keyed", input={"id": 1}, slot=SLOT).key == "order-1"
    assert site.fire("plain", slot=SLOT, id="event").key == "2027-01-04T01:00:00+00:00"
    assert site.fire("plain", id="event").key == "event"


def test_a_known_key_returns_its_run_unchanged_and_is_counted(site):
    site.job()
    first = site.run(NOTHING, key="K", input={"n": 1})

    again = site.fire(key="K", input={"n": 2})

    assert (again.id, again.state, again.input, again.firings) == (first.id, "done", {"n": 1}, 2)


@pytest.mark.parametrize("overlap", ["skip", "queue"])
def test_racing_firings_make_one_run_per_key_and_one_holder(site, overlap):
    site.job(overlap=overlap)

    with ThreadPoolExecutor(8) as threads:
        fired = list(threads.map(lambda n: site.fire(key=f"key{n % 3}"), range(30)))

    runs = site.runs()
    assert {run.id for run in fired} == {run.id for run in runs}
    assert [run.firings for run in runs] == [10, 10, 10]
    assert sum(run.holds_lock for run in runs) == 1
    assert sum(run.state == "queued" for run in runs) == (3 if overlap == "queue" else 1)


def test_postgres_itself_refuses_two_holders_of_a_name(site):
    site.job(overlap="queue")
    site.fire(), site.fire()

    with pytest.raises(psycopg.errors.UniqueViolation):
        site.db.execute("UPDATE runs SET has_turn = true")


def test_only_a_skipped_run_is_revived(site):
    site.job()
    site.model.script = NOTHING
    holder = site.fire()
    skipped = site.fire(key="K")
    assert (skipped.state, skipped.reason) == ("skipped", "overlap")
    assert skipped.created_at <= skipped.finished_at
    site.work(holder)

    revived = site.work(site.fire(key="K", input={"n": 2}))

    assert (revived.id, revived.verdict, revived.input) == (skipped.id, "no-op", {"n": 2})


def test_a_run_keeps_its_name_between_attempts_and_lets_go_to_wait_for_a_person(site):
    site.job(overlap="queue")
    site.model.script = [call("ask"), finish("acted")]
    first, second = site.fire(), site.fire()

    site.claim(first, during="ask")
    assert site.pass_time(first).state == "queued"
    assert site.claim(second).attempts == 0

    assert site.work(first).state == "waiting"
    third = site.fire()
    settling.resolve(site.app, first.id, happened=True, by="test")
    assert site.claim(first).state == "queued"
    assert site.work(second).verdict == "acted"
    assert (site.get(first).holds_lock, site.get(third).holds_lock) == (True, False)


def test_a_template_error_is_a_failed_run(site):
    site.job(key="{{ input.id }}")

    failed = site.fire()

    assert (failed.state, failed.reason) == ("failed", "template_error")
    assert "no attribute 'id'" in failed.headline
    assert site.fire(input={"id": "x" * 501}).state == "failed"
    assert site.fire(input={"id": 1}).state == "queued"


@pytest.mark.parametrize(
    ("firing", "message"),
    [
        ({"input": "x" * 2**20}, "over the limit of 1 MiB"),
        ({"input": eval("[" * 65 + "]" * 65)}, "deeper than the limit of 64 levels"),
        ({"input": float("nan")}, "the input was refused"),
        ({"key": "k" * 501}, "between 1 and 500 characters"),
    ],
    ids=["large", "deep", "not JSON", "long key"],
)
def test_past_a_limit_a_firing_is_refused_by_name(site, firing, message):
    site.job()

    with pytest.raises(MatinsError, match=message):
        site.fire(**firing)
    assert site.runs() == []


def test_a_full_backlog_is_recorded(site):
    site.app.settings = site.settings.replace(max_backlog=2)
    site.job(overlap="queue")

    *_, last = [site.fire() for _ in range(3)]

    assert (last.state, last.headline) == (
        "skipped",
        "The job has 2 runs queued, and its limit is 2.",
    )


def test_odd_text_is_stored_as_text(site):
    site.job()
    odd = {"text": "'; DROP TABLE runs; -- %s \0 \ud800 {{ 1 }}"}

    run = site.run(NOTHING, input=odd, key=":key \0 \U0001f600")

    assert (run.verdict, run.input) == ("no-op", odd)


def test_a_run_keeps_the_version_it_began_with(site):
    site.job(agent={"goal": "The old goal."})
    site.model.script = [call("look"), finish("no-op")]
    run = site.fire()
    site.claim(run, after="look")

    changes = site.job(agent={"goal": "The new goal."})

    assert [(change.change, change.version) for change in changes] == [("updated", 2)]
    assert [change.change for change in site.apply()] == ["unchanged"]
    assert site.work(run).version == 1
    assert "The old goal." in site.model.requests[-1].prompt
    assert site.work(site.fire()).version == 2
    assert "The new goal." in site.model.requests[-1].prompt


def go_back(site, hours):
    """As if no beat had run for this long."""
    site.db.execute(
        "UPDATE schedules SET next_slot = next_slot - :by, due_at = due_at - :by",
        by=timedelta(hours=hours),
    )
    return site.db.value("SELECT min(next_slot) FROM schedules")


HOURLY = [{"every": "1h", "jitter": 0}]


def test_an_outage_is_one_skipped_row_and_reading_changes_nothing(site):
    site.job(triggers=HOURLY)
    first = go_back(site, 6)
    assert site.json("jobs")[0]["next_slot"] == first.isoformat()
    site.job(triggers=HOURLY, lane="batch")  # An edit keeps the schedule's place.

    fire_due(site.app)
    fire_due(site.app)

    missed, latest = site.runs()
    assert (missed.state, missed.reason, missed.slot, missed.missed_slots) == (
        "skipped",
        "missed",
        first,
        5,
    )
    assert (latest.state, latest.slot) == ("queued", first + timedelta(hours=5))


def test_an_outage_is_recorded_even_if_its_first_slot_was_fired_by_hand(site):
    site.job(triggers=HOURLY)
    site.fire(slot=go_back(site, 6))

    fire_due(site.app)

    assert [run.missed_slots for run in site.runs() if run.reason == "missed"] == [5]


def test_the_run_and_the_advance_commit_together(site, monkeypatch):
    site.job(triggers=HOURLY)
    slot = go_back(site, 1)

    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(clock, "admit", die)
        fire_due(site.app)
    assert [due.next_slot for due in schedules.due(site.db, 10)] == [slot]

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(site.app.broker, "publish", die)
        fire_due(site.app)
    assert (schedules.due(site.db, 10), [run.slot for run in site.runs()]) == ([], [slot])
    age_messages(site)
    recovery.republish_lost(site.app)
    assert site.app.broker.depth("default") == 1


def test_an_unreadable_schedule_is_set_aside_and_the_rest_fire(site, room):
    for name in ("good", "bad", "fine"):
        site.job(name, triggers=HOURLY)
    site.db.execute("""UPDATE job_versions SET spec = '{"owner": 1}' WHERE job = 'bad'""")
    go_back(site, 1)

    fire_due(site.app)

    assert sorted(run.job for run in site.runs()) == ["fine", "good"]
    assert schedules.due(site.db, 10) == []
    site.deliver()
    assert [message["headline"][:29] for message in room.messages] == [
        "The clock of bad has stopped:"
    ]
    assert "the clock of bad is set aside" in site.command("matins", "jobs").stderr


def test_a_template_error_on_the_clock_moves_the_schedule_on(site):
    site.job(triggers=HOURLY, key="{{ input.id }}")
    go_back(site, 1)

    fire_due(site.app)

    assert ([run.state for run in site.runs()], schedules.due(site.db, 10)) == (["failed"], [])


def test_a_removed_job_stops_firing_and_keeps_its_history(site):
    site.job(triggers=HOURLY)
    run = site.run(NOTHING)
    (site.root / "jobs/job.yaml").unlink()

    assert [change.change for change in site.apply()] == ["removed"]

    assert schedules.until_next(site.db) is None
    assert [listed["id"] for listed in site.json("runs", "job")] == [run.id]
    with pytest.raises(MatinsError, match="unknown job 'job'"):
        fire(site.app, "job", Firing(trigger="manual"))


def age_messages(site):
    site.db.execute("UPDATE runs SET published_at = published_at - interval '1 hour'")


def test_maintenance_replaces_lost_messages_without_flooding_a_backlog(site):
    site.job(lock="{{ key }}")
    fired = [site.fire() for _ in range(30)]
    redis, queue = site.worker._locks.client, f"{site.settings.redis_prefix}default"

    for lose in (0, 4, 0, 0):
        for _ in range(lose):
            redis.rpop(queue)
        age_messages(site)
        recovery.republish_lost(site.app)

        assert site.app.broker.depth("default") == 30
        waiting = b"".join(redis.lrange(queue, 0, -1)).decode()
        assert all(run.id in waiting for run in fired)
