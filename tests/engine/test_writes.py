import threading

import pytest

from matins.db.registry.selection import EVERY
from matins.errors import MatinsError
from matins.operations import repair, settling
from matins.operations.listings import list_runs
from matins.testing import call, finish
from matins.testing.model import Call

ACTED = finish("acted")


@pytest.fixture(autouse=True)
def _job(site):
    site.job(lock="{{ key }}")


def statuses(site, run):
    return [step.status for step in site.steps(run) if step.kind == "write"]


def resolve(site, run, **answer):
    return settling.resolve(site.app, run.id, by="test", **answer)


def test_the_intent_is_recorded_before_the_call(site):
    site.model.script = [call("ask", text="hi"), ACTED]
    run = site.fire()

    site.claim(run, during="ask")

    (write,) = site.writes(run)
    assert (write.state, write.policy, write.arguments) == ("pending", "ask", {"text": "hi"})
    assert site.world.effects[0]["key"] == write.id


@pytest.mark.parametrize("policy", ["resend", "reconcile"])
@pytest.mark.parametrize("point", ["before effect", "after effect"])
def test_an_exception_is_settled_without_using_an_attempt(site, policy, point):
    site.world.faults[point] = ["raise"]

    run = site.run([call(policy), ACTED])

    assert (run.verdict, run.attempts, len(site.world.effects)) == ("acted", 1, 1)
    assert site.model.requests[-1].results() == [{"number": 1}]


def test_a_write_is_read_back_only_once_its_deadline_has_passed(site, monkeypatch):
    monkeypatch.setenv("PROBE_TIMEOUT", "5m")
    site.world.faults["after effect"] = ["raise"]
    site.model.script = [call("reconcile"), ACTED]
    run = site.claim(site.fire())
    site.db.execute("UPDATE runs SET ready_at = now()")

    waiting = site.claim(run)

    assert waiting.headline == "Waiting for the deadline of reconcile, to read it back."
    assert site.world.visits["read back"] == 0


def test_a_write_that_times_out_is_unknown(site, monkeypatch):
    monkeypatch.setenv("PROBE_TIMEOUT", "1s")
    site.world.faults["after effect"] = ["hang"]
    site.model.script = [call("reconcile"), ACTED]

    run = site.claim(site.fire())

    assert run.headline == "Whether reconcile happened is unknown. It timed out after 1s."
    assert (site.work(run).verdict, len(site.world.effects)) == ("acted", 1)


@pytest.mark.parametrize(
    ("skill", "faults"),
    [
        ("ask", {"after effect": ["raise"]}),
        ("resend", {"after effect": ["raise"] * 9}),
        # A refusal of the second call says nothing about the first.
        ("resend", {"after effect": ["raise"], "before effect": [None, *["refuse"] * 9]}),
        ("reconcile", {"after effect": ["raise"], "read back": ["refuse", "raise", "refuse"]}),
        ("reconcile", {"before effect": ["raise"] * 9}),
    ],
)
def test_the_model_never_goes_past_a_write_that_cannot_be_settled(site, skill, faults):
    site.world.faults.update(faults)

    run = site.run([call(skill), ACTED])

    assert (run.state, run.reason, run.attempts) == ("waiting", "unknown_write", 1)
    assert len(site.model.requests) == 1
    assert len(site.world.effects) <= 1


def test_resolve_happened_gives_the_model_the_result(site):
    site.world.faults["after effect"] = ["raise"]
    run = site.run([call("ask"), ACTED])

    site.command("matins", "resolve", run.id[:8], "--happened", "--result", '{"number": 9}')

    assert (site.work(run).verdict, len(site.world.effects)) == ("acted", 1)
    assert site.model.requests[-1].results() == [{"number": 9}]
    with pytest.raises(MatinsError, match="no write whose outcome is unknown"):
        resolve(site, run, happened=False)


def test_resolve_did_not_happen_makes_the_call_again(site):
    site.world.faults["before effect"] = ["raise"]
    run = site.run([call("ask"), ACTED])

    resolve(site, run, happened=False)

    assert (site.work(run).verdict, len(site.world.effects)) == ("acted", 1)
    assert [event.actor for event in site.events(run, "resolved")] == ["test"]


def test_a_write_in_flight_cannot_be_resolved(site):
    site.model.script = [call("ask"), ACTED]
    run = site.claim(site.fire(), during="ask")

    with pytest.raises(MatinsError, match="a worker is busy with ask"):
        resolve(site, run, happened=False)


def test_a_skill_error_did_not_happen_so_it_frees_the_key(site):
    site.world.faults["before effect"] = ["refuse"]

    run = site.run([call("keyed", topic="a"), call("keyed", topic="a"), ACTED])

    assert site.model.requests[1].results() == [{"error": "refused at before effect"}]
    assert (statuses(site, run), run.verdict) == (["error", "ok"], "acted")


def test_bad_arguments_leave_no_intent(site):
    run = site.run(
        [call("keyed", topic=3, colour="red"), call("keyed", topic="t" * 600), finish("no-op")]
    )

    wrong, long = (result["error"] for result in site.model.requests[-1].results())
    assert "topic: Input should be a valid string" in wrong
    assert "colour: Extra inputs are not permitted" in wrong
    assert "over the limit of 500" in long
    assert site.writes(run) == []


def test_an_identical_call_is_a_duplicate_until_another_write(site):
    same = [call("ask"), call("look"), call("ask", text="hello")]

    run = site.run([same, call("ask", text="other"), call("ask"), ACTED])

    assert statuses(site, run) == ["ok", "duplicate", "ok", "ok"]
    assert [effect["text"] for effect in site.world.effects] == ["hello", "other", "hello"]


def test_a_keyed_call_is_a_duplicate_even_after_another_write(site):
    both = [call("keyed", topic="a"), call("keyed", topic="b")]

    run = site.run([*both, *both, ACTED])

    assert statuses(site, run) == ["ok", "ok", "duplicate", "duplicate"]
    assert len(site.world.effects) == 2


def test_unchanged_is_a_no_op(site):
    run = site.run([call("already_so"), ACTED])

    assert run.verdict == "no-op"
    assert site.model.requests[-1].results() == [{"unchanged": True, "result": "it was already so"}]


def test_a_key_holds_across_runs_until_it_expires_or_is_forgotten(site):
    def write(topic="a", job="job"):
        return site.run([call("keyed", topic=topic), ACTED], job).verdict

    site.job("other")
    assert [write(), write()] == ["acted", "no-op"]
    (told,) = site.model.requests[-1].results()
    assert (told["duplicate"], told["result"]) == (True, {"number": 1})
    assert [write(topic="b"), write(job="other")] == ["acted", "acted"]

    site.run([call("forget", key="topic:a"), finish("no-op")])
    assert [write(), write(), write(topic="b"), write(job="other")] == ["acted", *["no-op"] * 3]

    site.db.execute("UPDATE writes SET settled_at = now() - interval '23 hours'")
    assert write() == "no-op"
    site.db.execute("UPDATE writes SET settled_at = now() - interval '25 hours'")
    assert write() == "acted"


@pytest.mark.parametrize(
    ("point", "verdicts"),
    [("after effect", ["no-op", "acted"]), ("before effect", ["acted", "no-op"])],
)
def test_another_run_settles_an_unknown_keyed_write(site, point, verdicts):
    site.world.faults[point] = ["raise"]
    site.model.script = [call("keyed_reconcile", topic="a"), ACTED]
    first = site.claim(site.fire())

    assert [site.work(site.fire()).verdict, site.work(first).verdict] == verdicts
    assert len(site.world.effects) == 1


def test_an_unknown_keyed_write_parks_other_runs_and_is_never_forgotten(site):
    site.world.faults["after effect"] = ["raise"]
    first = site.run([call("keyed", topic="a"), ACTED])
    assert "+ unknown write" in site.command("matins", "cancel", first.id).stdout
    site.db.execute("UPDATE writes SET key_ttl = '0'")

    second = site.run([call("forget", key="topic:a"), call("keyed", topic="a"), ACTED])

    assert second.reason == "unknown_write"
    site.db.execute("UPDATE writes SET key_ttl = '1 day'")
    resolve(site, second, happened=True)
    assert (site.work(second).verdict, len(site.world.effects)) == ("no-op", 1)


def test_a_run_that_fails_in_a_write_says_so_and_can_be_resolved_and_retried(site):
    site.job(limits={"attempts": 1})
    site.model.script = [call("ask"), ACTED]

    run = site.pass_time(site.claim(site.fire(), during="ask"))

    assert (run.state, run.reason) == ("failed", "worker_lost")
    assert list_runs(site.app, EVERY, 1)[0]["unknown_write"] == "ask"
    assert resolve(site, run, happened=True).state == "failed"
    assert list_runs(site.app, EVERY, 1)[0]["unknown_write"] is None
    repair.retry(site.app, run.id, by="test")
    assert (site.work(run).verdict, len(site.world.effects)) == ("acted", 1)


@pytest.mark.parametrize("becomes", ["skill.write", "skill.read"])
def test_a_skill_that_stops_being_idempotent_is_not_sent_again(site, becomes):
    site.model.script = [call("resend"), ACTED]
    run = site.claim(site.fire(), during="resend")
    probes = site.root / "skills/probes.py"
    probes.write_text(probes.read_text().replace("skill.write(idempotent=True, ", f"{becomes}("))

    assert site.work(run).reason == "unknown_write"
    assert site.world.visits["before effect"] == 1


def test_no_write_is_sent_after_a_cancel(site):
    site.world.faults["before effect"] = ["raise"]
    site.model.script = [call("reconcile"), ACTED]
    run = site.claim(site.fire())
    gate = site.world.hold("read back")
    working = threading.Thread(target=site.work, args=(run,))
    working.start()
    gate.wait_until_reached()

    repair.cancel(site.app, run.id, by="test")
    gate.open()

    working.join()
    assert (site.get(run).state, site.world.effects) == ("cancelled", [])


def test_a_url_and_an_address_reach_the_skill_untouched(site):
    arguments = '{"text":"http://api.internal:8080","topic":"bob@example.com"}'

    site.run([Call("keyed", arguments), ACTED])

    assert site.world.effects[0]["text"] == "http://api.internal:8080"


def test_a_mask_is_never_written_in_a_secrets_place(site):
    site.run([call("ask", text="postgres://app:newpass123@db/x"), finish("no-op")])

    assert site.world.effects == []
    assert "would be written as it is" in site.model.requests[-1].results()[0]["error"]
