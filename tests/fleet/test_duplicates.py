"""However often a firing arrives, it makes one run, and the run executes once."""

from datetime import timedelta
from itertools import pairwise

from matins.db.execution.runs import Ready
from matins.testing import call, finish
from tests.support.scripts import look_then
from tests.support.waiting import wait_for

SECOND = timedelta(seconds=1)


def test_two_beats_with_one_killed_give_each_slot_one_run(site, start):
    site.job(triggers=[{"every": "250ms", "grace": "1h"}], overlap="queue")
    site.model.script = [finish("no-op")]

    def eight_more_slots_run():
        fired = len(site.runs())
        wait_for(lambda: sum(run.state == "done" for run in site.runs()) >= fired + 8)

    # Started together, either might win every slot.
    _, first = start(workers=1, beats=1)
    first.wait_for_event("run admitted")
    (second,) = start(beats=1)
    eight_more_slots_run()

    first.kill("SIGKILL")

    eight_more_slots_run()
    assert second.events("run admitted")
    runs = sorted(site.runs(), key=lambda run: run.slot)
    assert {b.slot - a.slot for a, b in pairwise(runs)} == {SECOND / 4}
    assert {run.firings for run in runs} == {1}
    assert {run.attempts for run in runs if run.state == "done"} == {1}


def test_a_manual_firing_of_a_slot_is_the_clocks_run(site, start):
    site.job(triggers=[{"every": "1s", "grace": "1h"}], overlap="queue")
    site.model.script = [finish("no-op")]
    slot = site.db.value("SELECT next_slot FROM schedules")
    by_hand = site.json("run", "job", "--slot", slot.isoformat())

    start(workers=1, beats=1)

    wait_for(lambda: len([run for run in site.runs() if run.state == "done"]) >= 2)
    (run,) = [run for run in site.runs() if run.slot == slot]
    assert (run.id, run.firings, run.verdict) == (by_hand["id"], 2, "no-op")
    assert len(site.events(run, "claimed")) == 1


def test_firings_that_find_a_run_in_progress_are_each_skipped_with_a_reason(site, start):
    site.job(triggers=[{"every": "500ms", "grace": "1h"}])
    site.model.script = [call("look"), finish("no-op")]
    gate = site.world.hold("look")
    start(workers=1, beats=1)
    gate.wait_until_reached()

    by_hand = site.command("matins", "run", "job", "--wait", check=False)

    assert by_hand.returncode == 1
    assert "skipped (overlap)" in by_hand.stdout
    long, *others = wait_for(lambda: len(runs := site.runs()) > 4 and runs)
    assert long.state == "running"
    assert {(run.state, run.reason) for run in others} == {("skipped", "overlap")}
    gate.open()
    wait_for(lambda: sum(run.verdict == "no-op" for run in site.runs()) >= 2, "the next slot")


def test_a_message_delivered_again_does_nothing(site, celery_worker_cluster):
    def drops():
        return sum(len(worker.events("delivery dropped")) for worker in celery_worker_cluster)

    site.job()
    site.model.script = look_then("ask")
    gate = site.world.hold("before effect")
    run = site.fire()
    gate.wait_until_reached()
    dropped = drops()

    site.app.broker.publish([Ready(run.id, run.lane)] * 4)
    wait_for(lambda: drops() >= dropped + 4, "the copies to be dropped while it runs")
    gate.open()
    finished = site.wait(run)
    site.app.broker.publish([Ready(run.id, run.lane)])
    wait_for(lambda: drops() >= dropped + 5, "the copy to be dropped after it ends")

    assert site.get(run) == finished
    assert (finished.verdict, finished.attempts) == ("acted", 1)
    assert (len(site.model.requests), len(site.world.effects)) == (3, 1)


def test_runs_under_one_name_never_overlap_and_go_oldest_first(site, celery_worker_cluster):
    site.job(overlap="queue", lock="{{ input.name }}")
    site.model.script = [call("look"), finish("no-op")]
    gate = site.world.hold("look", count=2)

    fired = [site.fire(input={"name": "ab"[n % 2]}) for n in range(12)]
    gate.wait_until_reached()  # Two names run side by side.
    gate.open()

    done = [site.wait(run) for run in fired]
    for line in (done[0::2], done[1::2]):
        assert all(a.finished_at <= b.started_at for a, b in pairwise(line))


def test_parallel_runs_with_one_write_key_write_once(site, celery_worker_cluster):
    site.job(lock="{{ key }}")
    site.model.script = [call("keyed", topic="db"), finish("acted")]
    gate = site.world.hold("after effect")

    fired = [site.fire() for _ in range(6)]
    wait_for(lambda: sum("another run" in (run.headline or "") for run in site.runs()) == 5)
    gate.open()

    assert sorted(site.wait(run).verdict for run in fired) == ["acted"] + ["no-op"] * 5
    assert len(site.world.effects) == 1
    assert {site.get(run).attempts for run in fired} == {1}
