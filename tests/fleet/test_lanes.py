"""Lanes on real workers."""

from tests.support.floods import assert_a_full_lane_holds_up_no_other_lane_or_worker
from tests.support.flows import children, look


def test_a_full_lane_holds_up_no_other_lane_or_worker(site, start):
    assert_a_full_lane_holds_up_no_other_lane_or_worker(site, start)


def test_celery_shows_the_run_that_got_the_slot_and_can_stop_and_start_a_lane(site, start):
    site.job("low", steps=[look("low")])
    site.job("high", priority=1, steps=[look("high")])
    gate = site.world.hold("high")
    low, high = site.fire("low"), site.fire("high")
    (worker,) = start(workers=1, options=["--concurrency=1"])
    gate.wait_until_reached()
    control, name = site.app.broker._app.control, worker.hostname()
    inspect = control.inspect([name], timeout=30)

    def queues():
        return [queue["name"] for queue in inspect.active_queues()[name]]

    assert [task["args"] for task in inspect.active()[name]] == [[high.id]]
    control.cancel_consumer("default", destination=[name], reply=True, timeout=30)
    assert queues() == ["realtime", "batch", "triggers"]
    gate.open()
    assert (site.wait(high).state, site.get(low).state) == ("done", "queued")
    control.add_consumer("default", destination=[name], reply=True, timeout=30)
    assert site.wait(low).state == "done"


def test_each_hosts_item_runs_on_that_hosts_worker(site, start):
    hosts = ["web-1", "web-2"]
    site.config(lanes=dict.fromkeys(hosts))
    site.job(lane="web-1", steps=[look("all", for_each=str(hosts), lane="{{ item }}")])
    site.command("matins", "apply")
    workers = [start(workers=1, options=[f"--queues={host}"])[0] for host in hosts]

    run = site.wait(site.fire(), "done")

    made_by = [
        site.json("show", child["id"])["steps"][0]["worker"] for child in children(site, run)
    ]
    assert made_by == [worker.hostname() for worker in workers]
