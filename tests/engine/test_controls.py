"""What operators do: halt, pause and retry, and the record of it."""

import pytest

from matins.db.system import audit
from matins.errors import MatinsError
from matins.maintenance import recovery
from matins.operations import repair
from matins.operations.listings import list_jobs
from matins.testing import HttpError, call, finish
from matins_worker.concurrency import Concurrency

NOTHING = finish("no-op")
CLOCK = [{"every": "1h"}]


def outcomes(site, job="job"):
    fired = [site.run([NOTHING], job, trigger=kind) for kind in ("clock", "manual", "event")]
    return [(run.state, run.reason) for run in fired]


@pytest.mark.parametrize("which", ["job", None])
def test_a_halt_skips_firings_and_holds_events_until_it_ends(site, which):
    site.job()
    site.job("other")
    site.flip("halt", which, by="ann")

    assert outcomes(site) == [("skipped", "halted")] * 2 + [("waiting", "halted")]
    assert (site.run([NOTHING], "other").state == "done") == (which == "job")
    recovery.resume_waiting(site.app)
    event = site.runs("job")[-1]
    assert event.state == "waiting"

    site.flip("unhalt", which, by="ann")
    recovery.resume_waiting(site.app)
    assert site.work(event).verdict == "no-op"


@pytest.mark.parametrize("next_call", [call("ask"), call("look"), call("notify", headline="Hi")])
def test_a_halt_stops_a_run_in_flight_before_its_next_call(site, room, next_call):
    site.job(agent={"skills": ["*", "notify"]}, limits={"attempts": 1})

    def script(request):
        if request.turn == 0:
            site.flip("halt", None, by="ann")
        return [next_call, NOTHING][request.turn]

    run = site.run(script)

    assert (run.state, run.reason, [s.kind for s in site.steps(run)]) == (
        "waiting",
        "halted",
        ["model"],
    )
    assert (sum(site.world.visits.values()), site.writes(run)) == (0, [])
    site.flip("unhalt", None, by="ann")
    recovery.resume_waiting(site.app)
    run = site.work(run)
    assert (run.state, run.attempts, len(site.model.requests)) == ("done", 1, 2)


def test_a_halt_just_after_the_claim_stops_the_first_call_and_costs_nothing(site):
    site.job()
    run = site.fire()

    site.worker.serve(Concurrency("default", 1), lambda _: site.flip("halt", None, by="ann"))

    run = site.get(run)
    assert (run.reason, run.spent_tokens, site.model.requests) == ("halted", 0, [])


def test_a_read_that_had_to_wait_for_a_host_asks_again(site, monkeypatch):
    site.job()
    host_for = site.worker.library.host_for

    def slowly(*arguments):
        site.flip("halt", None, by="ann")
        monkeypatch.setattr("matins_worker.attempt._FRESH_SECONDS", 0)
        return host_for(*arguments)

    monkeypatch.setattr(site.worker.library, "host_for", slowly)

    assert (site.run([call("look"), NOTHING]).reason, site.world.visits["look"]) == ("halted", 0)


def test_a_pause_stops_only_the_clock(site):
    site.job()
    site.flip("pause", "job", note="Migrating.", by="ann")

    assert outcomes(site) == [("skipped", "paused"), ("done", None), ("done", None)]
    assert site.runs()[0].headline == "Paused by ann: Migrating."
    site.flip("resume", "job", by="ann")
    assert outcomes(site) == [("done", None)] * 3


def test_repeated_permanent_failures_pause_the_job_and_say_so(site, room):
    site.job(triggers=CLOCK)

    def fail(times):
        return [site.run([HttpError(401, "Bad key")], trigger="clock").state for _ in range(times)]

    assert fail(7) == ["failed"] * 5 + ["skipped"] * 2
    site.deliver()
    assert room.said("event", "reason") == [("failed", "model_refused"), ("message", "paused")]
    assert "Bad key" in room.messages[1]["details"]
    assert "`matins resume job`" in room.messages[1]["text"]
    site.flip("resume", "job", by="ann")
    assert fail(2) == ["failed"] * 2


def test_passing_failures_and_bad_inputs_pause_nothing(site):
    site.job(triggers=CLOCK, key="{{ input.id }}", limits={"attempts": 1})
    site.model.script = [call("look")]

    for _ in range(6):
        site.fire()
    for number in range(6):
        site.pass_time(site.claim(site.fire(input={"id": number}), after="model"))

    assert [run.state for run in site.runs()] == ["failed"] * 12
    assert not list_jobs(site.app)[0]["paused"]


def test_retry_in_bulk_by_job_reason_and_time(site):
    site.job("a", overlap="queue")
    site.job("b")
    old, refused, other = (site.run([HttpError(400)], job) for job in "aab")
    blocked, _ = site.run([finish("blocked")], "a"), site.run([NOTHING], "a")
    site.db.execute("UPDATE runs SET finished_at = now() - interval '3h' WHERE id = :id", id=old.id)

    def retried(*options):
        return [run["id"] for run in site.json("retry", *options)]

    assert retried("--job=a", "--reason=model_refused", "--since=2h") == [refused.id]
    assert retried("--until=2h") == [old.id]
    assert retried("--since=2020-01-01") == [other.id, blocked.id]


def test_retry_afresh_takes_the_latest_version_and_repeats_no_keyed_write(site):
    site.job(agent={"goal": "Old goal."}, limits={"turns": 2})
    script = [call("keyed", topic="a"), call("look"), finish("acted")]
    run = site.run(script)
    assert run.reason == "turn_limit"
    site.job(agent={"goal": "New goal."})
    site.db.execute("UPDATE writes SET settled_at = now() - interval '2 days'")
    before = len(site.model.requests)

    site.command("matins", "retry", run.id, "--afresh")

    run = site.work(site.claim(run, after="look"))
    fresh = site.model.requests[before]
    assert (fresh.turn, "New goal." in fresh.prompt) == (0, True)
    assert (run.version, run.verdict, len(site.world.effects)) == (2, "acted", 1)
    assert (len(site.steps(run)), site.world.visits["look"]) == (4 + 5, 2)


def test_a_run_with_an_unknown_write_cannot_start_afresh(site):
    site.job()
    site.world.faults["after effect"] = ["raise"]
    run = site.run([call("ask")])
    repair.cancel(site.app, run.id, by="ann")

    with pytest.raises(MatinsError, match="Settle that with `matins resolve` first"):
        repair.retry(site.app, run.id, afresh=True, by="ann")


def test_each_action_is_recorded_with_who_and_when(site, monkeypatch):
    monkeypatch.setenv("MATINS_OPERATOR", "ann")
    site.job()
    began = site.db.now()
    run = site.json("run", "job")["id"]

    for arguments in (
        *(["pause", "job"], ["resume", "job"], ["halt", "--note=Runaway bill"], ["unhalt"]),
        *(["cancel", run], ["retry", run], ["memory", "job", "--set={}"]),
    ):
        site.command("matins", *arguments)

    *acts, applied = audit.newest(site.db, ["job"], 50)
    expected = ["run", "pause", "resume", "halt", "unhalt", "cancel", "retry", "memory"]
    assert [(act.actor, act.action) for act in reversed(acts)] == [("ann", a) for a in expected]
    assert (applied.action, all(act.at > began for act in acts)) == ("apply", True)
    assert "Runaway bill" in site.command("matins", "audit").stdout
