"""Traces from real workers."""

from matins.testing import call, finish
from tests.support.waiting import wait_for

TRACE, CALLER = "4bf9" * 8, "00f0" * 4


def test_a_celery_callers_trace_goes_on_through_a_killed_worker(site, traces, start):
    site.job(instances=["a"])
    site.model.script = [call("look"), finish("no-op")]
    gate = site.world.hold("look")
    (doomed,) = start(workers=1)
    headers = {"traceparent": f"00-{TRACE}-{CALLER}-01"}

    sent = site.app.broker._app.send_task("matins.trigger", ["job"], headers=headers)
    gate.wait_until_reached()
    wait_for(lambda: traces.spans)
    doomed.kill()
    start(workers=1)

    chat = ("chat gpt-6-luna",)
    whole = [("invoke_agent job.a", ("attempt!", chat), ("attempt", ("execute_tool look",), chat))]
    wait_for(lambda: traces.tree(CALLER) == whole, lambda: traces.tree(CALLER))
    (run,) = site.runs()
    assert (sent.get(timeout=30), {span.trace_id for span in traces.spans}) == ([run.id], {TRACE})
