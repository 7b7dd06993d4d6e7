"""A release and today's code, at work together on the migrated schema."""

from contextlib import closing
from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from matins.db.database import Database
from matins.settings import Settings
from tests.support.waiting import wait_for
from tests.upgrade import in_flight
from tests.upgrade.comparing import differences
from tests.upgrade.in_flight import HELD
from tests.upgrade.workspace import CLOCK, JOBS, write_job


@pytest.mark.parametrize("how", ["killed", "stopped"])
@pytest.mark.parametrize("direction", ["old-to-new", "new-to-old"])
def test_runs_begun_by_one_version_are_finished_by_the_other(old, new, world, direction, how):
    first, second = (old, new) if direction == "old-to-new" else (new, old)
    if first is new:
        upgrade(new)
    leaver = first.worker()
    gates = in_flight.begin(first, world)
    if first is old:
        upgrade(new)
    second.worker()

    if how == "killed":
        leaver.kill()
    else:
        leaver.ask_to_stop()
        leaver.wait_for_log("Warm shutdown")
        for gate in gates:
            gate.open()
        assert leaver.wait() == 0

    in_flight.finish(second, world, killed=how == "killed")
    runs = {key: run for key, run in old.runs().items() if key in HELD}
    shown = new.show(runs)
    for name in HELD:
        steps = shown[name]["steps"]
        assert (steps[0]["worker"], steps[-1]["worker"]) == (first.hostname, second.hostname)
    assert differences(old.show(runs), shown) == []


def test_a_fleet_is_migrated_and_replaced_while_its_clock_runs(old, new, world, tmp_path):
    write_job(tmp_path, "clock", CLOCK)
    old.json("apply")
    old_worker, old_beat = old.worker(), old.beat()
    # By then its connections have prepared statements, which a migration can invalidate.
    wait_for(lambda: len(world.effects) >= 6, "the clock's first runs")
    gates = in_flight.hold(old, world, HELD)

    # An edit, so that the old processes must read a version that today's code has stored.
    write_job(tmp_path, "clock", CLOCK | {"limits": {"turns": 10}})
    write_job(tmp_path, "agent", JOBS["agent"] | {"limits": {"turns": 10}})
    upgrade(new)
    for gate in gates:
        gate.open()
    new.fire("agent", "fired-by-new")

    names = [*HELD, "fired-by-new"]
    runs = new.wait_for(dict.fromkeys(names, "acted"))
    assert runs["fired-by-new"]["version"] > runs["in-a-read"]["version"]
    for name in names:
        assert runs[name]["attempts"] == 1
        world.assert_done_once(name)

    # One beat may win every slot, and one worker every run, so each pair is left alone in turn.
    new_worker = new.worker()
    with old.taking_no_runs():
        wait_for_slots(1, [old_beat], [new_worker])
    new_beat = new.beat()
    wait_for_slots(10, [old_beat, new_beat], [old_worker, new_worker])
    old_beat.kill()
    with new.taking_no_runs():
        wait_for_slots(1, [new_beat], [old_worker])
    old_worker.ask_to_stop()
    assert old_worker.wait() == 0
    wait_for_slots(1, [new_beat], [new_worker])
    new_beat.kill()

    ticks = new.runs("clock")
    runs = new.wait_for(dict.fromkeys(ticks, "acted"))
    slots = sorted(datetime.fromisoformat(run["slot"]) for run in ticks.values())
    assert {b - a for a, b in pairwise(slots)} == {timedelta(seconds=1)}
    for key in ticks:
        assert (runs[key]["firings"], runs[key]["attempts"]) == (1, 1)
        world.assert_done_once(key)
    # Beat and the background tasks log an error and go on, so no run would show one.
    for process in (old_worker, old_beat, new_worker, new_beat):
        assert [line for line in process.logs().splitlines() if '"level": "error"' in line] == []


def upgrade(new):
    new.json("migrate")
    new.json("apply")


def wait_for_slots(count, beats, workers):
    """Until `count` more runs, admitted by these beats, have been finished by these workers."""

    def done():
        admitted = {run for beat in beats for run in beat.runs("run admitted")}
        return sum(len(admitted & worker.runs("run released")) for worker in workers)

    wanted = done() + count
    wait_for(lambda: done() >= wanted, f"{count} more of the clock's runs", timeout=120)


def test_the_release_does_not_run_a_key_again_whose_run_has_been_pruned_away(
    old, new, environment, tmp_path
):
    write_job(tmp_path, "rule", {"steps": [{"id": "it", "rule": "1"}]})
    old.json("apply")
    worker = old.worker()
    for key in ("first", "second"):
        old.fire("rule", key)
        old.wait_for({key: "no-op"})
    worker.kill()
    upgrade(new)
    with closing(Database(Settings(database_url=environment["MATINS_DATABASE_URL"]))) as db:
        db.execute("UPDATE runs SET finished_at = finished_at - interval '100 days'")
        new.worker()
        wait_for(lambda: db.value("SELECT count(*) FROM runs") == 1, "a row to go", timeout=120)

    again = old.fire("rule", "first")["first"]

    assert (again["state"], again["reason"]) == ("skipped", "duplicate")
