"""One-shots, missed slots, backfills and calendars, from the schedule to the run."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest

from matins.maintenance import absence, recovery
from matins.runs.names import run_names
from matins.testing import finish
from matins_beat.clock import fire_due

at = datetime.fromisoformat
HOUR = timedelta(hours=1)
QUIET = [{"id": "look", "skill": "look"}]


def set_back(site, hours):
    site.db.execute(
        "UPDATE schedules SET next_slot = next_slot - :by, due_at = due_at - :by",
        by=hours * HOUR,
    )


def names(site, run):
    return run_names(site.app.versions.get(site.db, run.job, run.version), site.get(run))


def outcomes(site):
    return [(run.state, run.reason, run.missed_slots) for run in site.runs()]


def test_a_one_shot_fires_once_whatever_becomes_of_it_or_its_file(site):
    trigger = {"at": (site.db.now() - timedelta(minutes=1)).isoformat()}
    site.job(triggers=[trigger], key="{{ now }}")

    fire_due(site.app)
    site.model.script = [finish("blocked")]
    assert site.work(*site.runs()).verdict == "blocked"
    site.job(triggers=[trigger], key="{{ now }}", owner="someone else")
    fire_due(site.app)

    assert [run.slot for run in site.runs()] == [at(trigger["at"])]
    assert site.json("jobs")[0]["next_slot"] is None
    assert site.json("next", "job") == []


def test_a_one_shot_that_is_skipped_is_used_up_and_reported(site, room):
    site.job(triggers=[{"at": site.db.now().isoformat()}])
    site.command("matins", "pause", "job")

    fire_due(site.app)
    site.command("matins", "resume", "job")
    fire_due(site.app)
    absence.watch_for_absence(site.app)
    site.deliver()

    assert outcomes(site) == [("skipped", "paused", None)]
    (headline,) = room.said("headline")
    assert headline.startswith("The last slot of job was skipped. Paused by")


def test_a_one_shot_long_past_is_not_fired_and_check_says_so(site):
    site.job(steps=QUIET, triggers=[{"at": "2020-01-01 09:00"}], timezone="Asia/Tokyo")

    fire_due(site.app)

    assert site.runs() == []
    warning = "no slot to come: Once, at 2020-01-01 09:00:00 (Asia/Tokyo)"
    assert warning in site.command("matins", "check").stderr


def test_run_at_waits_for_its_time_and_holds_no_lock_name(site):
    site.job(steps=QUIET, timezone="Asia/Tokyo")

    later, other = (site.json("run", "job", "--at", "2090-01-01 09:00") for _ in range(2))
    recovery.resume_waiting(site.app)

    assert (later["state"], later["reason"]) == ("waiting", "scheduled")
    assert at(later["slot"]) == at("2090-01-01T00:00Z")
    assert site.work(site.fire()).verdict == "no-op"
    assert site.json("cancel", other["id"])["state"] == "cancelled"

    run = site.runs()[0]
    site.pass_time(run)
    recovery.resume_waiting(site.app)
    assert site.work(run).verdict == "no-op"
    refused = site.command("matins", "run", "job", "--at", "2020-01-01", check=False)
    assert "has passed. To run it now as of that time, use --slot" in refused.stderr


def test_missed_once_is_one_run_whose_window_covers_the_gap(site):
    site.job(steps=QUIET, missed="once", triggers=[{"every": "1h", "grace": "1ms", "jitter": 0}])
    ahead = site.fire(slot=at("2090-01-01T00:00Z"))
    set_back(site, 5)

    fire_due(site.app)

    _, missed, late = site.runs()
    assert outcomes(site)[1:] == [("skipped", "missed", 4), ("queued", None, None)]
    assert [site.work(run).verdict for run in (ahead, late)] == ["no-op", "no-op"]
    assert names(site, late)["window"] == {"start": missed.slot - HOUR, "end": late.slot}
    assert late.slot == missed.slot + 4 * HOUR


def test_missed_each_runs_the_newest_slots_in_order_up_to_the_cap(site):
    site.app.settings = site.settings.replace(max_catch_up=3)
    site.job(steps=QUIET, missed="each", triggers=[{"every": "1h", "grace": "1ms", "jitter": 0}])
    set_back(site, 5)

    fire_due(site.app)

    missed, *late = site.runs()
    assert missed.missed_slots == 2
    assert [run.slot for run in late] == [missed.slot + n * HOUR for n in (2, 3, 4)]
    assert [site.work(run).verdict for run in late] == ["no-op"] * 3
    assert names(site, late[2])["window"] == {"start": late[1].slot, "end": late[2].slot}


def test_a_filtered_slot_is_skipped_and_is_no_outage(site):
    site.job(triggers=[{"every": "1h", "jitter": 0, "if": "slot.year < 2000"}])
    set_back(site, 1)

    fire_due(site.app)

    assert outcomes(site) == [("skipped", "filtered", None)]
    assert site.db.value("SELECT repeated_at FROM standings") > site.runs()[0].slot


def test_backfill_skips_what_ran_and_revives_what_was_skipped(site):
    site.job(
        steps=QUIET,
        timezone="Asia/Shanghai",
        calendar="CN",
        business_date="the previous working day",
        key="report-{{ business_date }}",
        triggers=[{"cron": "0 9 * * *", "days": "working"}],
    )
    ran = site.fire(slot=at("2025-09-30T09:00+08:00"))
    assert site.fire(slot=at("2025-10-09T09:00+08:00")).reason == "overlap"
    site.work(ran)
    span = ("backfill", "job", "--from", "2025-09-29", "--to", "2025-10-11")

    assert len(site.json(*span, "--dry-run")) == 4
    assert len(site.runs()) == 2
    made = site.json(*span)

    assert [run["key"][-5:] for run in made] == ["09-28", "09-30", "10-09", "10-10"]
    assert [site.work(run).verdict for run in site.runs()] == ["no-op"] * 5
    assert site.command("matins", *span).stdout == "Fired: 0. Already run: 5.\n"
    assert [a["action"] for a in site.json("audit")].count("backfill") == 1


@pytest.mark.parametrize(
    ("trigger", "span", "message"),
    [
        ({"every": "1s"}, ("2020-01-01", "2021-01-01"), "over the limit of 10,000 slots"),
        ({"every": "1d"}, ("2021-01-01", "2020-01-01"), "--from must not be later than --to"),
        ({"every": "1d"}, ("yesterday", "2020-01-01"), "--from: expected an ISO time"),
        ({"every": "1d", "days": "working"}, ("1990-01-01", "1990-01-09"), "no data for 1990"),
        ({"file": "inbox"}, ("2020-01-01", "2020-01-02"), "job has no clock"),
    ],
)
def test_a_backfill_that_cannot_be_done_fires_nothing(site, trigger, span, message):
    site.job(triggers=[trigger], calendar="CN")

    refused = site.command(
        "matins", "backfill", "job", "--from", span[0], "--to", span[1], check=False
    )

    assert message in refused.stderr
    assert site.runs() == []


def test_a_year_with_no_data_fails_aloud_and_is_backfilled_once_it_is_mended(
    site, room, monkeypatch
):
    monkeypatch.setattr(
        "matins.definitions.timing.calendars._year_of", lambda *_: (lambda day: True, False)
    )
    site.write("calendars/office.yaml", "country: CN")
    site.job(calendar="office", triggers=[{"every": "1h", "jitter": 0, "days": "working"}])
    set_back(site, 1)

    fire_due(site.app)
    absence.watch_for_absence(site.app)
    site.deliver()

    (failed,) = site.runs()
    assert (failed.state, failed.reason) == ("failed", "calendar")
    assert room.said("event", "reason") == [("failed", "calendar"), ("message", "calendar")]
    assert all("CN has no data for" in headline for headline in room.said("headline"))
    assert "CN has no data for" in site.command("matins", "next", "job", check=False).stderr

    site.write("calendars/office.yaml", f"country: CN\nworkdays: [{failed.slot.date()}]")
    assert [change.change for change in site.apply()] == ["updated"]
    slot = failed.slot.isoformat()
    assert [r["state"] for r in site.json("backfill", "job", "--from", slot, "--to", slot)] == [
        "queued"
    ]


def test_a_change_to_a_calendar_moves_the_next_slot_but_no_runs_business_date(site):
    days = [datetime.now(UTC).date() + timedelta(days=n) for n in range(-3, 5)]
    site.write("calendars/office.yaml", json.dumps({"workdays": days}, default=str))
    triggers = [{"cron": "@daily", "days": "working"}]
    site.job(calendar="office", business_date="previous_working_day", triggers=triggers)
    run = site.fire(slot=at(f"{days[3]}T12:00Z"))

    spec = {"holidays": days[2:6], "workdays": days[6:]}
    site.write("calendars/office.yaml", json.dumps(spec, default=str))
    site.apply()

    assert date.fromisoformat(site.json("jobs")[0]["next_slot"][:10]) == days[6]
    assert names(site, run)["business_date"] == days[2]


def test_missed_once_passes_over_slots_that_are_filtered(site):
    site.job(missed="once", triggers=[{"every": "1h", "jitter": 0}])
    newest = site.db.value("SELECT next_slot FROM schedules") - HOUR
    condition = f"slot.timestamp() < {newest.timestamp()}"
    site.job(missed="once", triggers=[{"every": "1h", "jitter": 0, "if": condition}])
    set_back(site, 5)

    fire_due(site.app)

    assert [reason for _, reason, _ in outcomes(site)] == ["missed", None, "filtered"]


def test_a_backfill_covers_each_period_once_and_costs_no_live_slot(site):
    site.job(steps=QUIET, triggers=[{"every": "1h", "jitter": 0}, {"cron": "@daily"}])
    site.work(site.fire(slot=at("2020-01-01T00:00Z")))
    made = site.json("backfill", "job", "--from", "2020-02-01 00:00", "--to", "2020-02-01 00:00")
    set_back(site, 1)

    fire_due(site.app)

    _, filled, *live = site.runs()
    assert [run["id"] for run in made] == [filled.id]
    assert {run.state for run in live} == {"queued"}
    site.work(filled)
    assert names(site, filled)["window"]["start"] == filled.slot - HOUR
