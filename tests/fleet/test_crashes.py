"""Workers that are killed, frozen or asked to leave."""

from datetime import timedelta

import psutil
import pytest

from matins.coordination.client import redis_client
from matins.testing import call, finish
from tests.support.functions import function_job
from tests.support.scripts import gated, holder, look_then
from tests.support.waiting import still_running, wait_for

POINTS = {
    "before the write": "turn 2",
    "inside it, before the effect": "before effect",
    "inside it, after the effect": "after effect",
    "after the write": "turn 3",
}


@pytest.mark.parametrize("policy", ["resend", "reconcile", "ask"])
@pytest.mark.parametrize("moment", POINTS)
def test_sigkill_around_a_write_leaves_one_effect(site, celery_worker_cluster, moment, policy):
    world, point = site.world, POINTS[moment]
    site.job()
    site.model.script = gated(world, look_then(policy))
    gate = world.hold(point)
    run = site.fire()
    gate.wait_until_reached()
    victim = holder(site.get(run), celery_worker_cluster)
    recorded = site.steps(run)

    victim.kill("SIGKILL")
    killed_at = site.db.now()

    run = site.wait(run)
    if policy == "ask" and moment.startswith("inside"):
        assert (run.state, run.reason) == ("waiting", "unknown_write")
        assert world.visits["before effect"] == 1
        answer = "--happened" if world.effects else "--did-not-happen"
        site.command("matins", "resolve", run.id, answer)
        run = site.wait(run, "done")
    assert (run.verdict, run.attempts) == ("acted", 2)
    assert len(world.effects) == 1
    assert site.steps(run)[: len(recorded)] == recorded
    # Only the call that was in flight is made again.
    for other in {"look", "turn 1", "turn 2", "turn 3"} - {point}:
        assert world.visits[other] == 1
    takeover = site.events(run, "claimed")[1]
    assert takeover.actor != victim.hostname()
    assert takeover.at - killed_at <= timedelta(seconds=site.settings.lease_seconds + 2)


def test_sigkill_takes_an_agent_functions_process_along_and_it_resumes(site, celery_worker_cluster):
    body = """
        ask(say(f"It is {time.time()}."))
        open("pid", "w").write(str(os.getpid()))
        reach("running")
        """
    function_job(site, body)
    gate = site.world.hold("running")
    run = site.fire()
    gate.wait_until_reached()
    host = psutil.Process(int((site.root / "pid").read_text()))

    holder(site.get(run), celery_worker_cluster).kill("SIGKILL")

    assert (site.wait(run).verdict, still_running([host])) == ("acted", [])
    assert (len(site.model.requests), len(site.world.effects)) == (1, 1)


def test_a_worker_frozen_past_its_lease_changes_nothing(site, celery_worker_cluster):
    world = site.world
    site.job()
    script = look_then("ask")
    site.model.script = gated(world, script)
    gate = world.hold("turn 2")
    run = site.fire()
    gate.wait_until_reached()
    sleeper = holder(site.get(run), celery_worker_cluster)
    sleeper.kill("SIGSTOP")
    finished = site.wait(run)
    before = (finished, site.steps(run), site.writes(run), site.events(run))

    script[1] = call("ask", text="stale")
    gate.open()
    sleeper.kill("SIGCONT")

    sleeper.wait_for_event("lease lost")
    assert finished.verdict == "acted"
    assert (site.get(run), site.steps(run)) == before[:2]
    assert ([w.result for w in site.writes(run)], site.events(run)) == ([{"number": 1}], before[3])
    assert [effect["text"] for effect in world.effects] == ["hello"]


def test_a_woken_worker_may_report_its_own_write(site, celery_worker_cluster):
    site.job()
    site.model.script = look_then("ask")
    gate = site.world.hold("after effect")
    run = site.fire()
    gate.wait_until_reached()
    sleeper = holder(site.get(run), celery_worker_cluster)
    sleeper.kill("SIGSTOP")
    gate.open()
    assert site.wait(run).reason == "unknown_write"

    sleeper.kill("SIGCONT")

    assert site.wait(run, "done").verdict == "acted"
    assert len(site.world.effects) == 1


def test_a_frozen_workers_write_cannot_land_after_its_deadline(site, celery_worker_cluster):
    site.write(
        "skills/shelling.py",
        """
        import os, subprocess
        from matins import skill

        @skill.write(timeout="4s")
        def shell_out():
            if not os.path.exists("started"):
                subprocess.run("touch started; sleep 3600", shell=True)

        @shell_out.reconcile
        def never_found(): ...
        """,
    )
    site.job()
    site.model.script = look_then("shell_out")
    run = site.fire()
    wait_for((site.root / "started").exists)
    sleeper = holder(site.get(run), celery_worker_cluster)
    sleeper.kill("SIGSTOP")
    family = still_running(psutil.Process(sleeper.process.pid).children(recursive=True))
    (host,) = [each for each in family if each.name() == "matins-host" and each.children()]
    writers = [host, *host.children(recursive=True)]

    assert site.wait(run).verdict == "acted"

    assert still_running(writers) == []


def test_a_run_longer_than_its_lease_keeps_its_lock(site, celery_worker_cluster):
    site.job()
    site.model.script = [call("look"), finish("no-op")]
    gate = site.world.hold("look")
    run = site.fire()
    gate.wait_until_reached()
    claimed = site.get(run)
    redis = redis_client(site.settings)
    (name,) = redis.keys(f"{site.settings.redis_prefix}*{run.id}")
    token = redis.get(name)

    three_leases = timedelta(seconds=3 * site.settings.lease_seconds)
    wait_for(lambda: site.db.now() - claimed.claimed_at > three_leases or redis.get(name) != token)
    assert redis.get(name) == token
    redis.delete(name)
    wait_for(lambda: redis.get(name) == token, "the lost lock to be retaken")
    gate.open()

    run = site.wait(run)
    assert (run.verdict, run.attempts, site.world.visits["look"]) == ("no-op", 1, 1)
    wait_for(lambda: not redis.exists(name), "the lock to be released")


def test_a_run_that_kills_its_worker_stops_at_its_attempts(site, start):
    site.write(
        "skills/poison.py",
        """
        import psutil, time
        from matins import skill

        @skill.read
        def poison():
            psutil.Process().parent().parent().kill()
            time.sleep(60)
        """,
    )
    site.job(limits={"attempts": 2})
    site.model.script = [call("poison")]
    workers = start(workers=3)

    run = site.wait(site.fire())

    assert (run.state, run.reason, run.attempts) == ("failed", "worker_lost", 2)
    assert [worker.container.status for worker in workers].count("running") == 1
    assert len(site.model.requests) == 1


def test_sigterm_finishes_the_step_and_hands_back_for_free(site, celery_worker_cluster):
    site.job(limits={"attempts": 1})
    site.model.script = look_then("ask")
    gate = site.world.hold("before effect")
    run = site.fire()
    gate.wait_until_reached()
    leaver = holder(site.get(run), celery_worker_cluster)

    leaver.kill("SIGTERM")
    leaver.wait_for_log("Warm shutdown")
    # The watchdog goes on renewing for as long as the step takes.
    since = site.db.now()
    wait_for(lambda: site.db.now() - since > timedelta(seconds=1.5 * site.settings.lease_seconds))
    gate.open()

    run = site.wait(run)
    assert leaver.process.wait(30) == 0
    assert (run.verdict, run.attempts, len(site.world.effects)) == ("acted", 1, 1)
    *_, write, last = site.steps(run)
    assert write.worker == leaver.hostname() != last.worker


def test_skill_hosts_and_their_children_die_with_the_worker(site, celery_worker):
    site.write(
        "skills/stuck.py",
        """
        import re, subprocess
        from matins import skill

        @skill.read(timeout="1h")
        def stuck():
            subprocess.Popen(["sleep", "3600"])
            open("started", "w").close()
            re.match("(a*)*b", "a" * 100)  # Holds the interpreter: no thread of its own could help.
        """,
    )
    site.job()
    site.model.script = [call("stuck")]
    site.fire()
    worker = psutil.Process(celery_worker.process.pid)
    wait_for((site.root / "started").exists)
    family = worker.children(recursive=True)

    celery_worker.kill("SIGKILL")

    wait_for(lambda: not still_running(family), "the hosts to die")
