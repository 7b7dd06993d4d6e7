"""A check of lanes that is the same for any broker."""

from tests.support.flows import look
from tests.support.waiting import wait_for


def assert_a_full_lane_holds_up_no_other_lane_or_worker(site, start):
    site.config(lanes={"batch": {"concurrency": 2}, "own": {"concurrency": 1}})
    site.job("flood", lane="batch", lock="{{ key }}", steps=[look("slow")])
    site.job("quick", lane="own", steps=[look("quick")])
    gate = site.world.hold("slow", count=4)
    flood = [site.fire("flood") for _ in range(6)]
    start(workers=1)
    wait_for(lambda: gate.held == 2)

    assert site.wait(site.fire("quick")).verdict == "no-op"
    assert (gate.held, site.app.broker.depth("batch")) == (2, 4)
    start(workers=1, options=["--queues=batch"])
    gate.wait_until_reached()
    gate.open()

    assert {site.wait(run).verdict for run in flood} == {"no-op"}
    assert site.world.visits["slow"] == 6
