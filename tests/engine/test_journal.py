"""One commit between outside effects, and no guarantee traded for it."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from matins.app_context import AppContext
from matins.db.execution import leases, lock_queue, runs
from matins.runs.states import TRANSITIONS
from matins.testing import call, finish
from tests.support.scripts import gated, look_then
from tests.support.site import REPOSITORY
from tests.support.store import trigger_on
from tests.support.waiting import wait_for


def recorded(site, run):
    return [step.position for step in site.steps(run)]


def test_three_turns_a_read_and_a_write_take_eight_commits(site):
    site.job()
    site.model.script = look_then("resend")
    tables = site.db.values("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    site.db.execute("CREATE TABLE commits (id xid8)")
    note = "INSERT INTO commits VALUES (pg_current_xact_id())"

    # A result that has waited for a fifth of a second gets a commit of its own, so a slow machine
    # would have more. This worker has no thread for that.
    with trigger_on(site.db, tables, note, each="STATEMENT"):
        run = site.claim(site.fire())

    assert (run.verdict, len(site.steps(run))) == ("acted", 5)
    assert site.db.value("SELECT count(DISTINCT id) FROM commits") == 8


def test_all_before_an_effect_is_committed_when_it_begins(site):
    site.job()
    site.model.script = gated(site.world, look_then("ask"))
    gates = [site.world.hold(point) for point in ("look", "turn 2", "before effect", "turn 3")]
    run, seen = site.fire(), []

    with ThreadPoolExecutor() as threads:
        threads.submit(site.claim, run)
        for gate in gates:
            gate.wait_until_reached()
            seen.append((len(site.steps(run)), [write.state for write in site.writes(run)]))
            gate.open()

    assert seen == [(1, []), (2, []), (3, ["pending"]), (4, ["done"])]


def test_a_refused_intent_keeps_the_reply_before_it(site):
    site.job(limits={"writes": 1})

    run = site.run([call("ask", text="a"), call("ask", text="b")])

    assert (run.reason, len(site.writes(run))) == ("write_limit", 1)
    assert recorded(site, run) == ["agent/1", "agent/1.1", "agent/2"]


def test_a_refused_hold_keeps_the_write_before_it(site):
    site.job()
    site.model.script = [call("ask"), finish("acted")]
    gate, run = site.world.hold("after effect"), site.fire()

    with ThreadPoolExecutor() as threads:
        threads.submit(site.claim, run)
        gate.wait_until_reached()
        site.flip("halt", "job", by="test")
        gate.open()

    assert (site.get(run).reason, site.writes(run)[0].state) == ("halted", "done")
    assert recorded(site, run) == ["agent/1", "agent/1.1"]
    assert site.db.value("SELECT held_tokens + risked_tokens FROM runs") == 0


def test_a_worker_that_was_fenced_off_settles_its_write_and_changes_nothing_else(site):
    site.job()
    site.model.script = [call("ask"), finish("acted")]
    gate, run = site.world.hold("after effect"), site.fire()

    with ThreadPoolExecutor() as threads:
        threads.submit(site.claim, run)
        gate.wait_until_reached()
        site.pass_time(run)
        leases.claim(site.db, run.id, "another", timedelta(minutes=1))
        before = site.get(run)
        gate.open()

    assert [write.state for write in site.writes(run)] == ["done"]
    assert (site.get(run), recorded(site, run), len(site.model.requests)) == (
        before,
        ["agent/1"],
        1,
    )


def test_a_reply_is_committed_while_its_run_waits_for_a_host(site, monkeypatch):
    site.job()
    site.model.script = [call("ask"), finish("acted")]
    site.worker.start()
    free, host_for = threading.Event(), site.worker.library.host_for
    monkeypatch.setattr(site.worker.library, "host_for", lambda *a: free.wait() and host_for(*a))
    run = site.fire()

    with ThreadPoolExecutor() as threads:
        threads.submit(site.claim, run)
        try:
            wait_for(lambda: recorded(site, run) == ["agent/1"], "the reply's commit")
        finally:
            free.set()

    assert site.get(run).verdict == "acted"


def test_a_reply_is_committed_while_its_verdict_waits_for_a_lock(site):
    site.job()
    site.model.script = [finish("no-op")]
    run = site.fire()

    with ThreadPoolExecutor() as threads, site.db.transaction() as tx:
        lock_queue.guard(tx, run.job, run.lock_name)
        threads.submit(site.claim, run)
        wait_for(lambda: tx.now() and recorded(site, run) == ["agent/1"], "the reply's commit")
        assert site.get(run).state == "running"

    assert site.get(run).verdict == "no-op"


def test_a_step_that_cannot_be_stored_fails_its_attempt_with_the_cause(site):
    site.job(limits={"attempts": 1})

    with trigger_on(site.db, ["steps"], "RAISE check_violation USING MESSAGE = 'Unstorable'"):
        run = site.run([call("look"), finish("no-op")])

    assert (run.reason, "Unstorable" in run.headline) == ("internal_error", True)
    assert site.world.visits["look"] == 0


def test_the_manual_has_the_table_of_transitions():
    page = (REPOSITORY / "docs/concepts.md").read_text().partition("## Transitions")[2]
    rows = re.findall(r"^\| (\w+) \| (.*`.*) \| (.*`.*) \| .* \|$", page, re.MULTILINE)

    def states(cell):
        return tuple(None if word == "nothing" else word for word in re.findall(r"\w+", cell))

    assert {event: (states(before), states(after)) for event, before, after in rows} == TRANSITIONS


def test_a_run_that_waits_for_a_shared_limit_still_has_its_lease_renewed(site):
    site.app = AppContext(site.settings.replace(lease_seconds=3))
    site.job(limits={"tokens": 2000})  # So its reply has to be cut, under the job's lock.
    site.model.script = [finish("no-op")]
    site.worker.start()
    run, renewed = site.fire(), "SELECT renewed_at > claimed_at + interval '1.5s' FROM runs"

    with ThreadPoolExecutor() as threads, site.db.transaction() as paused:
        paused.serialize("spend", "job")
        threads.submit(site.claim, run)
        wait_for(lambda: paused.value(renewed), "the lease to be renewed")

    assert site.get(run).verdict == "no-op"


def test_one_locked_row_holds_up_no_other_runs_commit(site):
    site.job(lock="{{ key }}")
    site.model.script = lambda r: [[call("look", at="quick"), call("look")], finish("no-op")][
        r.turn
    ]
    site.worker.start()
    quick, slow = site.world.hold("quick", count=2), site.world.hold("look", count=2)
    first, second = site.fire(), site.fire()

    with ThreadPoolExecutor() as threads:
        for count, run in enumerate((first, second), 1):
            threads.submit(site.claim, run)
            wait_for(lambda count=count: quick.held == slow.held == count)
        try:
            with site.db.transaction() as tx:
                runs.get(tx, first.id, lock=True)
                quick.open()
                wait_for(lambda: tx.now() and "agent/1.1" in recorded(site, second), timeout=20)
        finally:
            slow.open()

    assert [site.get(run).verdict for run in (first, second)] == ["no-op"] * 2


def test_a_run_that_cannot_be_begun_fails_with_the_cause(site, monkeypatch):
    site.job(limits={"attempts": 1})
    monkeypatch.setattr(site.worker, "assemble", lambda *_: 1 / 0)

    run = site.claim(site.fire())

    assert (run.reason, "ZeroDivisionError" in run.headline) == ("internal_error", True)
