"""What is sent, to whom, and what is not."""

from datetime import timedelta

import psycopg
import pytest

from matins.db.execution import leases
from matins.db.system import outbox
from matins.maintenance.outbox_dispatcher import OutboxDispatcher
from matins.operations import repair, settling
from matins.operations.listings import show_run
from matins.outcome import Outcome
from matins.runs.transitions import release
from matins.testing import HttpError, call, finish

FINE = [finish("no-op", "All is well.", "A long narration. " * 200)]
FAILS = [HttpError(400, "Nope")]
BLOCKED = [finish("blocked", "No access.")]


def broken(*services):
    return [[call("keyed", topic=name) for name in services], finish("acted", " ".join(services))]


def heard(site, room, *scripts, job="job"):
    """For each run in turn, the events that it caused."""
    events = []
    for script in scripts:
        before = len(room.requests)
        site.run(script, job)
        site.deliver()
        events.append("+".join(m["event"] + "!" * m["recovered"] for m in room.messages[before:]))
    return events


def test_a_change_is_news_and_more_of_the_same_is_not(site, room):
    site.job()

    events = heard(
        site, room, FINE, FINE, broken("db"), broken("db"), broken("db", "api"), FINE, FINE
    )

    assert events == ["", "", "verdict", "", "verdict", "verdict", ""]


@pytest.mark.parametrize(
    ("when", "expected"), [("acted", ["", "verdict", "", ""]), ("always", ["verdict"] * 4)]
)
def test_when(site, room, when, expected):
    site.job(notify={"when": when})

    assert heard(site, room, FINE, broken("db"), broken("db"), FINE) == expected


def test_a_job_can_say_what_counts_as_a_change(site, room):
    site.job(notify={"fingerprint": "{{ results.look.saw }}"})

    def saw(what):
        return [call("look", at=what), finish("no-op")]

    assert heard(site, room, saw("1"), saw("1"), saw("2"), FINE) == ["", "", "verdict", "verdict"]
    assert "cannot render `notify.fingerprint`" in room.messages[-1]["details"]


def test_every_block_is_sent_and_a_streak_of_failures_once(site, room):
    site.job(notify={"when": "acted"})

    events = heard(site, room, BLOCKED, BLOCKED, *[FAILS] * 5, FINE, FINE, FAILS)

    assert events == ["verdict", "verdict", "failed", "", "", "", "", "verdict!", "", "failed"]


def test_a_failure_that_no_worker_sees_is_still_reported(site, room):
    site.job("lost", limits={"attempts": 1})
    site.job("unrenderable", key="{{ input.id }}")
    site.model.script = [call("ask")]

    site.pass_time(site.claim(site.fire("lost"), during="ask"))
    site.fire("unrenderable")

    site.deliver()
    assert room.said("event", "job") == [
        ("failed", "lost"),
        ("unknown_write", "lost"),
        ("failed", "unrenderable"),
    ]


def test_an_unknown_write_is_reported_once_however_many_runs_wait_on_it(site, room):
    site.job()
    site.world.faults["before effect"] = ["raise"] * 2

    assert heard(site, room, broken("db"), broken("db")) == ["unknown_write", ""]
    first, second = site.runs()
    assert f"matins resolve {first.id[:8]}" in room.messages[0]["text"]
    repair.cancel(site.app, second.id, by="ann")
    settling.resolve(site.app, first.id, happened=False, by="ann")
    site.work(first)
    site.deliver()
    assert room.said("event") == ["unknown_write"] * 2


def test_the_finding_comes_first_then_the_detail_and_the_trace_id(site, room):
    site.job()

    run = site.run([finish("blocked", "No access.", "The token expired.")])
    site.deliver()

    (message,) = room.messages
    assert message["text"] == (
        "**No access.**\n\nThe token expired.\n\n"
        f"job · blocked (agent) · run {run.id[:8]} · trace {run.trace_id}"
    )
    expected = {"event": "verdict", "job": "job", "run": run.id, "verdict": "blocked"}
    assert message.items() >= (expected | {"headline": "No access."}).items()
    (shown,) = show_run(site.app, run.id)["notifications"]
    assert (shown["id"], shown["channel"], shown["state"]) == (message["id"], "ops", "sent")


def test_a_template_can_mention_people_and_a_model_cannot(site, room):
    site.job(notify={"template": "@oncall {{ headline }}|{{ details }}"})
    site.job("typo", notify={"template": "{{ headline.nope }}"})
    shout = finish(
        "blocked", "@all <!channel> {{ 7*7 }}", '<at user_id="all"></at> a@b.example ![x](y)'
    )

    heard(site, room, [shout])
    heard(site, room, BLOCKED, job="typo")

    own, fallback = room.said("text")
    assert own.startswith("@oncall ")
    for sign in ("@all", "<!", "<at", "</at", "![", "49"):
        assert sign not in own
    assert "a@b.example" in own
    assert fallback.startswith("**No access.**")


def test_problems_and_their_end_can_go_elsewhere(site, room):
    channels = {name: room.channel(path=f"/{name}") for name in ("news", "pager", "default")}
    site.config(channels=channels, notify={"to": ["default"]})
    site.job(notify={"to": ["news"], "problems_to": ["pager"], "when": "acted"})

    heard(site, room, broken("db"), BLOCKED, FAILS, FINE)

    assert room.said("verdict", path="/news") == ["acted"]
    assert room.said("verdict", path="/pager") == ["blocked", None, "no-op"]
    assert room.said("verdict", path="/default") == []


def test_the_verdict_the_memory_and_the_message_commit_together(site, room, request):
    site.job()
    run = leases.claim(site.db, site.fire().id, "worker", timedelta(minutes=1))
    site.db.execute("ALTER TABLE outbox ADD CONSTRAINT broken CHECK (false)")
    request.addfinalizer(lambda: site.db.execute("ALTER TABLE outbox DROP CONSTRAINT broken"))
    outcome = Outcome(
        state="done", verdict="acted", headline="Done.", fingerprint="new", memory={"a": 1}
    )

    with pytest.raises(psycopg.errors.CheckViolation), site.db.transaction() as tx:
        release(tx, site.app, run, outcome)

    assert (site.get(run).state, site.db.value("SELECT count(*) FROM memories")) == ("running", 0)


def test_notify_sends_one_report_even_across_a_crash_and_no_verdict_after_it(site, room):
    site.job(agent={"skills": ["notify"]}, notify={"when": "always"})
    report = call("notify", headline="Weekly report", details="All green.")
    site.model.script = [
        call("notify", headline="x", to="elsewhere"),
        report,
        report,
        finish("acted"),
    ]

    run = site.claim(site.fire(), after="agent/2.1")
    site.db.execute("DELETE FROM steps WHERE position = 'agent/2.1'")  # It died just before that.
    run = site.work(run)

    site.deliver()
    assert room.said("event", "headline", "details") == [("message", "Weekly report", "All green.")]
    assert [s.status for s in site.steps(run) if s.name == "notify"] == ["error", "ok", "duplicate"]
    assert run.verdict == "acted"


def test_notify_is_granted_by_name_only_and_needs_a_channel(site):
    site.job(agent={"skills": ["notify"]})
    site.job("globbed")

    site.run([call("notify", headline="Hi"), *FINE])
    assert site.model.requests[-1].results() == [
        {"error": "Nothing was sent: the job has no channel."}
    ]
    site.run(FINE, "globbed")
    assert "notify" not in site.model.requests[-1].tools


def test_a_confident_digest_with_no_data_behind_it_is_not_sent(site, room):
    site.job(agent={"skills": ["look", "notify"], "requires": ["look"]})
    site.world.faults["look"] = ["raise"] * 2
    digest = [call("notify", headline="Revenue is up!"), finish("acted", "Revenue is up!", "Up!")]

    heard(site, room, [call("look"), *digest], [call("look"), call("look"), *digest])

    assert room.said("event", "reason")[:2] == [("verdict", "missing_evidence"), ("message", None)]
    assert "Revenue" not in str(room.messages[0])
    assert "Revenue" not in str(room.messages[2:])
    assert [step.status for step in site.steps(site.runs()[1]) if step.name == "look"] == [
        "error",
        "ok",
    ]


def test_the_daily_cap_holds_the_rest_for_one_digest_with_blocks_first(site, room):
    site.config(channels={"ops": room.channel(per_day=2)}, notify={"to": ["ops"]})
    site.job(notify={"when": "always"})
    site.job("other")

    events = heard(site, room, FINE, FINE, FINE, FINE, BLOCKED, BLOCKED, FAILS, FINE, FAILS)

    # A job's first block and first failure of the day pass the cap.
    assert events == ["verdict", "verdict", "", "", "verdict", "", "failed", "", ""]
    assert heard(site, room, BLOCKED, job="other") == ["verdict"]
    assert "The rest will come in a digest" in room.messages[1]["text"]
    held = site.runs("job")[2]
    assert [each.state for each in outbox.of_run(site.db, held.id)] == ["held"]

    site.db.execute(
        "UPDATE outbox SET due_at = due_at - interval '1d', counted_at = counted_at - interval '1d'"
    )
    assert heard(site, room, BLOCKED, FINE, FINE) == ["verdict+digest", "verdict!", ""]

    (digest,) = [message for message in room.messages if message["event"] == "digest"]
    assert digest["headline"] == "Held back by the daily cap: 5 in all, 1 blocked."
    assert digest["details"].splitlines() == [
        "- job, blocked: No access.",
        "- job, failed: gpt-6-luna answered HTTP 400: Nope",
        "- job, no-op: All is well. (3 times)",
    ]
    assert [each.state for each in outbox.of_run(site.db, held.id)] == ["digested"]


def test_a_message_with_no_channel_is_shown_as_undelivered(site):
    site.job()
    run = site.run(BLOCKED)
    site.db.execute("UPDATE outbox SET due_at = now() - interval '11 minutes'")

    site.deliver()

    (shown,) = show_run(site.app, run.id)["notifications"]
    assert (shown["channel"], shown["state"]) == (None, "failed")
    assert "names a channel" in shown["error"]


def test_a_report_before_the_finding_does_not_silence_it(site, room):
    site.job(agent={"skills": ["notify", "keyed"]})

    assert heard(site, room, [call("notify", headline="Starting."), *broken("db")]) == [
        "message+verdict"
    ]


def test_a_message_that_failed_uses_none_of_the_cap(site, room):
    site.config(channels={"ops": room.channel(per_day=1)}, notify={"to": ["ops"]})
    site.job()
    room.answers = [(400, "No.")]

    assert heard(site, room, BLOCKED, BLOCKED) == ["verdict", "verdict"]


@pytest.mark.parametrize(("has_workspace", "age"), [(True, "11 minutes"), (False, "2 days")])
def test_a_process_that_lacks_a_channel_leaves_it_to_the_others(site, has_workspace, age):
    site.job(notify={"to": ["ops"]})
    run = site.run(BLOCKED)
    site.db.execute("UPDATE outbox SET due_at = now() - CAST(:age AS interval)", age=age)

    OutboxDispatcher(site.app, has_workspace=has_workspace).dispatch()

    assert [each.state for each in outbox.of_run(site.db, run.id)] == ["pending"]
