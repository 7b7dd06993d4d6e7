"""One cause that troubles many instances makes one message, and one more when it is over."""

from functools import partial

import pytest

from matins.coordination.client import redis_client
from matins.maintenance.absence import watch_for_absence
from matins.maintenance.outages import watch_breakers
from matins.notify import incidents
from matins.testing import HttpError, call, finish
from tests.support.findings import changes, stating

DOWN = [HttpError(400, "The provider is down.")]
FINE = [finish("no-op", "All is well.")]


@pytest.fixture
def fleet(site, room, clock):
    def fleet(count, **fields):
        site.job(instances=[f"c{n:03}" for n in range(count)], **fields)

    return fleet


def run_each(site, script, numbers):
    for number in numbers:
        site.run(script, f"job.c{number:03}")
        site.deliver()


def pager(room):
    found = (incidents.changes("id", message) for message in room.messages)
    return [(change.action, change.key) for each in found for change in each]


def test_two_hundred_that_fail_are_one_message_and_so_is_their_recovery(site, room, clock, fleet):
    fleet(200, agent={"skills": []})

    run_each(site, DOWN, range(200))
    clock.advance("2m")

    (alert,) = room.messages
    assert alert["headline"].startswith("200 instances of job failed: ")
    assert "The provider is down." in alert["headline"]
    assert "Instances: c000, c001, " in alert["text"]
    assert (alert["event"], alert["job"], len(alert["instances"]["raised"])) == (
        "failed",
        "job",
        200,
    )

    run_each(site, DOWN, range(0, 200, 50))
    run_each(site, FINE, range(200))
    clock.advance("3h")

    assert room.said("headline", "recovered")[1:] == [
        ("200 instances of job recovered. None is left in trouble.", True)
    ]
    key = f"matins/job/{alert['cause']}"
    assert pager(room) == [("trigger", key), ("resolve", key)]
    assert site.db.values("SELECT job FROM alert_groups") == []


def test_those_that_fail_later_or_are_left_behind_are_told_of_within_the_hour(
    site, room, clock, fleet
):
    fleet(5)
    run_each(site, DOWN, [0, 1])
    clock.advance("20s")

    run_each(site, DOWN, [2, 3])
    clock.advance("58m")
    assert len(room.messages) == 1
    clock.advance("3m")
    run_each(site, FINE, [0, 1, 2])
    clock.advance("61m")
    run_each(site, FINE, [3])

    assert [(m["instances"], m["recovered"]) for m in room.messages] == [
        ({"raised": ["job.c000", "job.c001"], "recovered": [], "open": 2}, False),
        ({"raised": ["job.c002", "job.c003"], "recovered": [], "open": 4}, False),
        ({"raised": [], "recovered": ["job.c000", "job.c001", "job.c002"], "open": 1}, True),
        ({"raised": [], "recovered": ["job.c003"], "open": 0}, True),
    ]
    assert "In this trouble now, 1 in all: c003." in room.messages[2]["text"]
    assert [action for action, _ in pager(room)] == ["trigger", "trigger", "resolve"]


def test_one_alone_gets_its_own_messages_and_its_next_trouble_is_told_at_once(
    site, room, clock, fleet
):
    fleet(2)

    for script in (DOWN, FINE, DOWN):
        run_each(site, script, [1])
        clock.advance("20s")

    assert room.said("job", "event", "recovered") == [
        *[("job.c001", "failed", False), ("job.c001", "verdict", True)],
        ("job.c001", "failed", False),
    ]
    assert len({key for _, key in pager(room)}) == 1


def test_another_cause_is_another_message_and_waits_for_none(site, room, clock, fleet):
    fleet(4, vars={"host": "x"}, agent={"goal": "{{ vars.host }}"})

    def blocked(why):
        return [call("look"), finish("blocked", why)]

    for number in (0, 1):
        run_each(
            site,
            blocked(f"c00{number}.example gave 403 after {number + 7}.5s. So {number}."),
            [number],
        )
    clock.advance("20s")
    run_each(site, blocked("c002.example gave 500 after 1s."), [2])
    run_each(site, DOWN, [3])
    clock.advance("20s")

    assert [m["instances"]["raised"] for m in room.messages] == [
        ["job.c000", "job.c001"],
        ["job.c002"],
        ["job.c003"],
    ]


def test_a_failure_that_is_over_before_it_is_told_is_still_told_and_pages_nobody(site, room, fleet):
    fleet(2)

    run_each(site, DOWN, [0, 1])
    run_each(site, FINE, [0, 1])

    (message,) = room.messages
    assert message["headline"].startswith("2 instances of job recovered")
    assert "The provider is down." in message["text"]
    assert "Recovered: c000, c001." in message["text"]
    assert [action for action, _ in pager(room)] == ["resolve"]


def test_what_an_instance_finds_as_it_recovers_is_not_lost_in_its_group(site, room, clock, fleet):
    fleet(3)
    run_each(site, DOWN, range(3))
    clock.advance("20s")

    run_each(site, stating("db"), [0])
    run_each(site, FINE, [1, 2])

    assert [(m["job"], changes(m)) for m in room.messages] == [
        ("job", ""),
        ("job.c000", "+db"),
        ("job", ""),
    ]
    assert room.messages[-1]["instances"]["open"] == 0


def test_a_dead_beat_and_a_bad_key_are_each_told_once_for_all(site, room, clock, fleet):
    fleet(3, triggers=[{"every": "1h", "jitter": 0}])
    clock.advance("2h")

    watch_for_absence(site.app)
    for _ in range(5):
        run_each(site, DOWN, range(3))
    clock.advance("2m")

    assert [headline.partition(":")[0] for headline in room.said("headline")] == [
        "3 instances of job fell behind",
        "3 instances of job failed",
        "3 instances of job had this notice",
    ]
    assert "Then run `matins resume job`." in room.messages[-1]["text"]


def test_a_muted_instance_stays_out_of_its_group_and_a_muted_job_holds_it(site, room, clock, fleet):
    fleet(3)
    mute = partial(site.json, "mute", "--for", "2h")
    mute("job.c000")

    run_each(site, DOWN, range(3))
    mute("job")
    clock.advance("1h")
    assert room.messages == []
    clock.advance("61m")

    (digest,) = room.messages
    assert [each["job"] for each in digest["held"]] == ["job.c000", "job"]
    assert digest["held"][1]["instances"]["raised"] == ["job.c001", "job.c002"]


def test_a_new_fingerprint_is_news_even_in_a_recovery(site, room, clock, fleet):
    fleet(2, notify={"when": "change", "fingerprint": "{{ headline }}"})
    run_each(site, DOWN, [0, 1])
    clock.advance("20s")

    run_each(site, [finish("no-op", "Disk is 99% full.")], [1])

    assert room.messages[-1]["headline"] == "Disk is 99% full."


def test_the_writes_of_its_runs_are_listed(site, room, clock, fleet):
    fleet(2)

    for n in range(2):
        run_each(site, [call("ask", text=f"refund {n}"), finish("blocked", "No access.")], [n])
    clock.advance("20s")

    assert room.said("writes") == [
        ['`job.c000`: `ask(text="refund 0")`', '`job.c001`: `ask(text="refund 1")`']
    ]


def still_open(room):
    last = {key: action for action, key in pager(room) if key.startswith("matins/")}
    return {key for key, action in last.items() if action == "trigger"}


def test_an_incident_of_its_own_is_resolved_though_it_has_since_joined_a_group(
    site, room, clock, fleet
):
    fleet(2)
    found = [{"subject": "db", "severity": "critical", "summary": "x"}]
    for _ in range(2):
        run_each(site, [call("look"), finish("blocked", "No access.", findings=found)], [0])
        clock.advance("20s")
    assert len(still_open(room)) == 2

    run_each(site, [call("look"), finish("no-op", "Fine.", findings=[])], [0])
    clock.advance("2h")

    assert still_open(room) == set()


def test_muting_one_member_does_not_let_the_recovery_overtake_the_alert(site, room, clock, fleet):
    fleet(2)
    run_each(site, DOWN, [0])
    site.json("mute", "job.c000", "--for", "2h")
    clock.advance("20s")

    run_each(site, DOWN, [1])
    run_each(site, FINE, [0, 1])
    clock.advance("3h")

    assert (pager(room)[0][0], still_open(room)) == ("trigger", set())


@pytest.mark.parametrize("rest", [{"c001": {}}, {"c000": {"on": False}, "c001": {}}])
@pytest.mark.parametrize("failing", [[0], [0, 1]])
def test_one_that_is_removed_or_disabled_keeps_no_incident_open(site, room, clock, rest, failing):
    job = partial(site.job, vars={"on": True}, enabled="{{ vars.on }}")
    job(instances=["c000", "c001"])
    run_each(site, DOWN, failing)
    clock.advance("20s")

    job(instances=rest)
    run_each(site, FINE, [1])
    clock.advance("2h")

    assert [action for action, _ in pager(room)] == ["trigger", "resolve"]
    assert site.db.values("SELECT job FROM alert_groups") == []


def test_the_all_clear_says_so_though_some_failures_were_still_untold(site, room, clock, fleet):
    fleet(3)
    run_each(site, DOWN, [0, 1])
    clock.advance("20s")

    run_each(site, DOWN, [2])
    run_each(site, FINE, range(3))

    assert room.said("headline", "recovered")[1:] == [
        ("3 instances of job recovered. None is left in trouble.", True)
    ]
    assert "you had not been told: c002" in room.messages[1]["text"]


def test_runs_that_wait_for_a_breaker_are_one_message_and_its_end_is_another(site, room):
    breaker = {"in_a_row": 2, "recovery": "1h"}
    site.config(breaker=breaker, channels={"ops": room.channel()}, notify={"to": ["ops"]})
    redis = redis_client(site.settings)
    site.job(instances=["c000", "c001", "c002"], agent={"skills": []})
    site.job("other", agent={"skills": []})
    site.model.script = [HttpError(503, "Overloaded.", retry_after="10")]
    for job in ("job.c000", "job.c001", "job.c002", "other"):
        site.claim(site.fire(job))
    (name,) = site.worker.breakers.statuses()
    key = f"{site.settings.redis_prefix}matins:breaker:{name}"

    def watch():
        for _ in range(2):
            watch_breakers(site.app)
            site.deliver()

    redis.hset(key, "since", site.db.now().timestamp() * 1000 - 80_000)
    watch()
    assert room.messages == []
    redis.hset(key, "since", site.db.now().timestamp() * 1000 - 100_000)
    watch()
    redis.delete(key)
    watch()

    down, back = room.messages
    assert down["headline"].startswith("Calls to the model default keep failing: ")
    assert down["headline"].endswith("Overloaded. Runs that wait for it: 2.")
    assert "Jobs: job.c002, other." in down["text"]
    assert (back["recovered"], [action for action, _ in pager(room)]) == (
        True,
        ["trigger", "resolve"],
    )
    assert still_open(room) == set()
