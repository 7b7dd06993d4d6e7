"""Lanes on real workers."""

from tests.support.floods import assert_a_full_lane_holds_up_no_other_lane_or_worker
from tests.support.flows import look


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
