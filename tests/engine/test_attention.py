"""Reminders, escalation, acknowledgement, mutes, quiet hours and timed pauses."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from matins.definitions.quiet_hours import QuietHours
from matins.maintenance.housekeeping import prune
from matins.testing import HttpError, call, finish
from tests.support.clock import MONDAY
from tests.support.findings import changes, found, id_of, states, stating, told
from tests.support.services import PagerDuty

DB, CLEAR, CRITICAL = stating("db"), stating(), stating(found("db", "critical"))
LADDER = {"remind": "1h", "escalate": [{"after": "90m", "to": "pager"}]}
NIGHT = {"from": "22:00", "to": "7:00", "except": ["critical"]}
TONIGHT, MORNING = MONDAY.replace(hour=23), MONDAY + timedelta(days=1, hours=7)


@pytest.fixture
def pager(site, room):
    with PagerDuty() as pager:
        channels = {"ops": room.channel(), "pager": pager.channel()}
        site.config(channels=channels, notify={"to": ["ops"]})
        yield pager


@pytest.fixture
def night(site, room, clock):
    site.config(channels={"ops": room.channel(quiet_hours=NIGHT)}, notify={"to": ["ops"]})
    site.job()
    clock.set(TONIGHT)


def test_the_ladder_goes_on_until_someone_acknowledges(site, room, pager, clock):
    site.job(notify=LADDER)
    told(site, room, DB)
    id = id_of(site, "db")

    for _ in range(4):
        clock.advance("30m")
    assert room.said("headline")[1:] == [
        f"Still open after {t}: db: It is down." for t in ("1h", "2h")
    ]
    assert pager.incidents == {id: "triggered"}

    assert site.json("ack", id)["state"] == "acknowledged"
    clock.advance("5h")
    assert (len(room.messages), pager.incidents) == (3, {id: "acknowledged"})

    assert told(site, room, DB, CLEAR) == ["", "-db"]
    assert pager.incidents == {}
    assert site.json("audit")[0]["action"] == "acknowledge"


def test_a_rise_cancels_an_acknowledgement_and_starts_the_ladder_again(site, room, pager, clock):
    site.job(notify=LADDER)
    told(site, room, DB)
    site.json("ack", id_of(site, "db"))
    clock.advance("3h")

    assert told(site, room, CRITICAL) == ["^db"]
    clock.advance("61m")

    assert (states(site), pager.incidents) == ({"db": "open"}, {})
    assert room.said("reason")[2:] == ["reminder"]


def test_a_pager_hears_only_of_what_was_escalated_to_it(site, room, pager, clock):
    site.job(notify=LADDER)
    told(site, room, DB)
    clock.advance("91m")

    assert told(site, room, stating("api")) == ["+api -db"]

    assert pager.said("event_action") == ["trigger", "resolve"]


def test_a_first_rung_with_no_wait_pages_at_once_and_a_person_resolves_it(site, room, pager):
    site.job(notify={"when": "never", "escalate": [{"after": 0, "to": "pager"}]})

    told(site, room, DB)
    assert list(pager.incidents) == [id_of(site, "db")]

    site.json("ack", id_of(site, "db"), "--resolve")
    site.deliver()
    assert (pager.incidents, room.messages) == ({}, [])


def test_a_removed_job_reminds_nobody(site, room, clock):
    site.job(notify={"remind": "1h"})
    told(site, room, DB)
    (site.root / "jobs/job.yaml").unlink()
    site.job("other")

    clock.advance("2h")

    assert (len(room.messages), site.json("findings")) == (1, [])


def test_a_muted_job_runs_on_and_its_messages_come_as_one_digest(site, room, clock):
    site.job()
    site.json("mute", "job", "--for", "2h")

    said = told(site, room, DB, stating("api"), [HttpError(400, "Nope")], stating("api"))
    assert (said, states(site)) == ([""] * 4, {"api": "muted", "db": "resolved"})
    clock.advance("119m")
    assert room.messages == []
    clock.advance("2m")

    (digest,) = room.messages
    assert (digest["event"], changes(digest)) == ("digest", "+api -db")
    assert digest["headline"].startswith("Held back while muted: ")
    assert ("Nope" in digest["text"], states(site)["api"]) == (True, "open")


def test_a_muted_finding_stays_muted_as_it_comes_and_goes_and_mutes_no_other(site, room, clock):
    site.job()
    told(site, room, DB)
    site.json("mute", id_of(site, "db")[:8], "--for", "1d")

    assert told(site, room, CLEAR, DB, stating("db", "api"), stating("api")) == ["", "", "+api", ""]

    assert site.json("unmute", id_of(site, "db"))["changed"]
    site.deliver()
    assert room.said("headline")[2:] == ["Held back while muted: Resolved: db"]


def test_a_longer_mute_holds_what_the_first_one_held(site, room, clock):
    site.job()
    site.json("mute", "job", "--for", "1h")
    told(site, room, DB)

    site.json("mute", "job", "--for", "3h")
    clock.advance("2h")
    assert room.messages == []
    clock.advance("2h")
    assert room.said("event") == ["digest"]


def test_a_mute_does_not_keep_an_incident_open(site, room, pager, clock):
    site.job(notify={"to": ["pager"]})
    told(site, room, DB)
    site.json("mute", "job", "--for", "7d")

    told(site, room, CLEAR)

    assert pager.said("event_action") == ["trigger", "resolve"]


def test_nothing_holds_an_approval_or_an_unknown_write(site, room, night):
    site.job("asks", steps=[{"id": "a", "approval": "Go?"}])
    site.world.faults["before effect"] = ["raise"]
    for job in ("job", "asks"):
        site.json("mute", job, "--for", "1h")

    assert told(site, room, [call("ask")]) == ["unknown_write"]
    assert told(site, room, [], job="asks") == ["approval"]


def test_quiet_hours_hold_all_but_what_is_critical_and_its_end(site, room, clock, night):
    said = told(site, room, stating("api"), stating("api", found("db", "critical")), stating("api"))
    assert said == ["", "+db", "-db"]

    clock.set(MORNING - timedelta(minutes=1))
    assert len(room.messages) == 2
    clock.set(MORNING)

    assert room.said("headline")[2:] == ["Held back during quiet hours: api: It is down."]
    assert told(site, room, CLEAR) == ["-api"]


def test_no_digest_repeats_what_a_later_message_has_overtaken(site, room, clock, night):
    assert told(site, room, DB, CRITICAL, CLEAR) == ["", "^db", "-db"]

    clock.set(MORNING)

    assert len(room.messages) == 2


def test_a_nights_reminders_become_one_and_none_once_it_is_acknowledged(site, room, clock, night):
    site.job(notify={"remind": "1h"})
    clock.set(MONDAY.replace(hour=21, minute=30))
    told(site, room, stating("db", "api"))
    for _ in range(4):
        clock.advance("1h")
    site.json("ack", id_of(site, "api"))

    clock.set(MONDAY + timedelta(days=1, hours=6, minutes=45))
    clock.set(MORNING)

    assert [[f["subject"] for f in m["findings"]["open"]] for m in room.messages[1:]] == [["db"]]


def test_a_held_report_arrives_whole_and_a_mute_that_ends_at_night_waits(site, room, clock, night):
    site.job(notify={"when": "always"})
    site.json("mute", "job", "--for", "1h")
    told(site, room, [finish("no-op", "The news.", "All of the details.")])

    clock.advance("2h")
    assert room.messages == []
    clock.set(MORNING)

    assert "All of the details." in room.messages[0]["text"]


def test_a_critical_finding_passes_the_daily_cap(site, room):
    site.config(channels={"ops": room.channel(per_day=1)}, notify={"to": ["ops"]})
    site.job()

    assert told(site, room, stating("a"), stating("a", "b"), CRITICAL) == ["+a", "", "+db -a -b"]


@pytest.mark.parametrize(
    ("start", "end", "now", "until"),
    [
        ("22:00", "07:00", "2027-03-01T21:00", "2027-03-02T06:00"),
        ("22:00", "07:00", "2027-03-01T20:59", None),
        ("22:00", "07:00", "2027-03-02T06:00", None),
        ("12:00", "13:00", "2027-03-01T11:30", "2027-03-01T12:00"),
        ("18:00", "24:00", "2027-03-01T22:59", "2027-03-01T23:00"),
        ("22:00", "07:00", "2027-03-27T23:00", "2027-03-28T05:00"),  # The clocks go forward.
        ("22:00", "02:30", "2027-10-31T01:10", "2027-10-31T01:30"),  # And back.
    ],
)
def test_when_quiet_hours_end(start, end, now, until):
    now, until = (t and datetime.fromisoformat(t).replace(tzinfo=UTC) for t in (now, until))

    quiet = QuietHours.model_validate({"from": start, "to": end})

    assert quiet.until(now, ZoneInfo("Europe/Berlin")) == until


@pytest.mark.parametrize("how", [("--for", "2h"), ("--until", "2027-03-01T15:00")])
def test_a_timed_pause_ends_by_itself(site, clock, how):
    site.job(timezone="Europe/Berlin")
    site.json("pause", "job", *how)

    clock.advance("119m")
    skipped = site.fire(trigger="clock")
    clock.advance("2m")

    assert (skipped.reason, "until 2027-03-01 14:00" in skipped.headline) == ("paused", True)
    assert (site.fire(trigger="clock").state, site.json("jobs")[0]["paused"]) == ("queued", False)
    assert (site.json("audit")[0]["actor"], site.json("audit")[0]["action"]) == ("matins", "resume")


def test_a_pause_with_no_end_replaces_a_timed_one(site, clock):
    site.job()
    site.json("pause", "job", "--for", "1h")

    assert site.json("pause", "job")["changed"]

    clock.advance("2h")
    assert site.json("jobs")[0]["paused"]


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("ack ffffffff", "there is no finding 'ffffffff'"),
        ("mute jbo --for 1h", "no finding's id starts with 'jbo', and"),
        ("mute job --for 2", "--for: expected a duration"),
        ("mute job --for 0", "more than zero"),
        ("pause job --for 1h --until 2099-01-01", "not both"),
        ("pause job --until 2020-01-01", "has passed"),
        ("findings jbo", "did you mean 'job'"),
    ],
)
def test_a_mistake_is_named(site, command, error):
    site.job()

    assert error in site.command("matins", *command.split(), check=False).stderr


def test_an_escalation_that_falls_due_in_a_mute_pages_at_its_end(site, room, pager, clock):
    site.job(notify={"escalate": [{"after": "30m", "to": "pager"}]})
    told(site, room, DB)
    site.json("mute", "job", "--for", "1h")

    clock.advance("40m")
    assert pager.incidents == {}
    clock.advance("30m")

    assert list(pager.incidents) == [id_of(site, "db")]


def test_a_failure_that_has_recovered_in_a_mute_pages_nobody(site, room, pager, clock):
    site.job(notify={"to": ["pager"]})
    site.json("mute", "job", "--for", "1h")
    told(site, room, [HttpError(400)], CLEAR)

    clock.advance("2h")

    assert "trigger" not in pager.said("event_action")


@pytest.mark.parametrize(
    ("notify", "scripts"),
    [
        ({"escalate": [{"after": 0, "to": "pager"}]}, [stating("db", verdict="blocked")]),
        ({"to": ["ops"], "problems_to": ["pager"]}, [[HttpError(400)], DB]),
        ({"to": ["pager"], "when": "acted", "remind": "1h"}, [DB]),
    ],
)
def test_however_an_incident_was_opened_it_is_closed(site, room, pager, clock, notify, scripts):
    site.job(notify=notify)
    told(site, room, *scripts)
    clock.advance("61m")
    assert list(pager.incidents) == [id_of(site, "db")]

    told(site, room, CLEAR)

    assert pager.incidents == {}


def test_so_is_that_of_a_removed_job_and_one_that_a_held_message_ends(site, room, pager):
    site.job(notify={"to": ["pager"]})
    told(site, room, stating("db", "disk"))
    site.json("mute", "job", "--for", "1h")

    told(site, room, stating("api", "disk"))
    assert list(pager.incidents) == [id_of(site, "disk")]

    (site.root / "jobs/job.yaml").unlink()
    site.job("other")
    prune(site.app)
    site.deliver()
    assert pager.incidents == {}


def test_a_held_report_keeps_its_words_and_loses_its_stale_findings(site, room, clock, night):
    site.job(agent={"skills": ["notify"]})
    report = call("notify", headline="Report.", details="All of the details.")
    told(site, room, [report, DB[1]], [CLEAR[1]])

    clock.set(MORNING)

    (text,) = room.said("text")
    assert ("All of the details." in text, "New:" in text, "Resolved:" in text) == (
        True,
        False,
        True,
    )


def test_an_escalation_can_be_for_critical_findings_only(site, room, pager, clock):
    site.job(notify={"escalate": [{"after": "30m", "to": "pager", "severity": "critical"}]})
    told(site, room, DB)
    clock.advance("1h")
    assert pager.incidents == {}

    told(site, room, CRITICAL)
    clock.advance("1s")

    assert list(pager.incidents) == [id_of(site, "db")]


def test_a_resolution_says_how_long_it_lasted(site, room, clock):
    site.job()
    told(site, room, DB)
    clock.advance("95m")

    told(site, room, CLEAR)

    assert "\n- db (warning), after 1h35m.\n" in room.messages[1]["text"]
