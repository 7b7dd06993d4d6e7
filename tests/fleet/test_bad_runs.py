"""A run that would freeze or kill a worker harms only itself."""

import json

import httpx2

from matins.testing import call, finish
from tests.support.hooks import SECRET
from tests.support.waiting import wait_for

KILLS = """
    import os, signal, psutil
    from matins import skill

    @skill.read(timeout="60s")
    def kills():
        \"""Ends whatever executes its run, as a run that took all the memory would.\"""
        psutil.Process().parent().parent().send_signal(signal.SIGKILL)
        signal.pause()
"""


def test_a_run_that_kills_two_workers_is_set_aside_and_its_neighbour_pays_nothing(
    site, start, room
):
    site.write("skills/kills.py", KILLS)
    site.job("killer", agent={"goal": "KILL"}, limits={"attempts": 2})
    site.job("neighbour", limits={"attempts": 1})

    def script(request):
        if "KILL" not in request.prompt:
            return [call("look"), finish("no-op")][request.turn]
        wait_for(lambda: site.world.visits["look"])
        return call("kills")

    site.model.script = script
    gate = site.world.hold("look", count=3)
    killer, neighbour = site.fire("killer"), site.fire("neighbour")

    for _ in range(2):
        (worker,) = start(workers=1)
        worker.process.wait(60)
    (survivor,) = start(workers=1)
    killer = site.wait(killer)
    gate.open()

    assert (killer.state, killer.reason, killer.attempts) == ("failed", "set_aside", 2)
    assert ((done := site.wait(neighbour)).verdict, done.attempts) == ("no-op", 1)
    assert survivor.container.alive
    assert wait_for(lambda: room.said("job", "reason")) == [("killer", "set_aside")]


def test_a_slow_pattern_or_template_ends_its_own_run_alone(site, start):
    site.settings = site.settings.replace(max_evaluation_seconds=0.5)
    schema = {"type": "object", "properties": {"text": {"pattern": r"^(\w+\s?)+$"}}}
    site.job("pattern", steps=[{"id": "a", "ask": {"prompt": "Say.", "schema": schema}}])
    site.job("step", steps=[{"id": "a", "skill": "look", "with": {"at": "{{ 10 ** input.n }}"}}])
    site.job("hook", key="{{ 10 ** input.n }}", triggers=[{"webhook": {"unsigned": True}}])
    site.job("neighbour", steps=[{"id": "a", "skill": "look"}])
    site.model.script = ['{"text": "The checkout service is healthy again today."}'] * 4
    worker, console = start(workers=1, consoles=1)
    gate = site.world.hold("look")
    neighbour = site.fire("neighbour")
    gate.wait_until_reached()

    runs = [site.fire(job, input={"n": 10**9}) for job in ("pattern", "step")]
    hooked = httpx2.post(f"{console.url}/hooks/hook", json={"n": 10**9}, timeout=60).json()
    pattern, step = map(site.wait, runs)
    gate.open()

    assert (pattern.verdict, pattern.reason, pattern.attempts) == ("blocked", "bad_output", 1)
    assert "`pattern`" in pattern.headline
    assert (step.reason, hooked["reason"]) == ("template_error", "template_error")
    assert ((done := site.wait(neighbour)).verdict, done.attempts) == ("no-op", 1)
    assert worker.events("lease expired") == []


def test_a_secret_that_one_job_names_is_masked_for_all(site, start, room, monkeypatch):
    monkeypatch.setenv("HOOK", SECRET)
    site.write(
        "skills/leaks.py",
        """
        import os, urllib.parse
        from matins import Context, skill

        @skill.read
        def leaks(ctx: Context):
            print(secret := os.environ["HOOK"])
            ctx.log.info("calling", auth=secret.encode())
            raise ValueError(f"401 from /?key={urllib.parse.quote_plus(secret)}")
        """,
    )
    site.job("hooked", triggers=[{"webhook": {"secret_env": "HOOK"}}])
    site.job(steps=[{"id": "a", "skill": "leaks"}], limits={"attempts": 1})
    (worker,) = start(workers=1)

    run = site.wait(site.fire())

    told = wait_for(lambda: room.messages)
    for place in (json.dumps(site.json("show", run.id)), worker.logs(), json.dumps(told)):
        assert "/?key=[masked secret]" in place
        assert SECRET[6:30] not in place
