"""A `lane` that is a template."""

from collections import Counter

import pytest

from matins.definitions.templates import evaluate
from matins.maintenance.recovery import republish_lost
from tests.support.flows import children, look

HOSTS = ["web-1", "web-2", "web-3"]


@pytest.fixture
def job(site):
    site.config(lanes=dict.fromkeys(HOSTS), vars={"hosts": HOSTS})

    def job(**fields):
        site.job(**{"steps": [look("look")]} | fields)
        site.command("matins", "apply")

    return job


def test_a_hash_sends_a_value_to_the_same_lane_every_time(site, job):
    job(lane="{{ input | shard(vars.hosts) }}", overlap="queue")

    lanes = [site.fire(input=n % 12).lane for n in range(24)]

    assert (lanes[:12], set(lanes)) == (lanes[12:], set(HOSTS))


def test_shards_are_even_never_change_and_a_new_one_takes_only_its_share():
    template = "{% for n in range(1200) %}{{ n | shard(count) }}{% endfor %}"

    three, four = (evaluate("lane", template, {"count": count}) for count in (3, 4))

    assert three[:20] == "02102011111012202220"
    assert all(250 < share < 350 for share in Counter(four).values())
    assert all(after in (before, "3") for before, after in zip(three, four, strict=True))


@pytest.mark.parametrize("name", ["web-9", "triggers", "{{ 1 }}", ""])
def test_a_lane_that_does_not_exist_fails_the_run_and_leaves_its_key_free(site, job, name):
    job(lane="{{ input.host }}")

    failed = site.fire(input={"host": name}, key="k")

    assert (failed.state, failed.reason) == ("failed", "template_error")
    assert f"`lane` came to {name!r}, and matins.yaml had no such lane" in failed.headline
    assert site.fire(input={"host": "web-2"}, key="k").lane == "web-2"


def test_for_each_goes_to_every_host_and_the_next_step_comes_back(site, job):
    steps = [look("all", for_each="vars.hosts", lane="{{ item }}"), look("one", lane="batch")]
    job(steps=[*steps, look("back", retries=1)])

    run = site.run([])

    lanes = [site.json("show", child["id"])["lane"] for child in children(site, run)]
    assert (run.verdict, lanes) == ("no-op", [*HOSTS, "batch", "default"])


def test_one_item_for_no_lane_fails_its_step_before_any_starts(site, job):
    job(steps=[look("all", for_each="input", lane="{{ item }}")])

    run = site.run([], input=["web-1", "web-7"])

    assert (run.reason, site.world.visits["all"]) == ("template_error", 0)
    assert "`all.lane` came to 'web-7'" in run.headline


def test_work_for_one_host_is_not_moved_when_its_lane_is_removed(site, job):
    site.job("each", steps=[look("all", for_each="input", lane="{{ item }}")])
    job(lane="{{ input }}")
    site.fire(input="web-1")
    site.claim(site.fire("each", input=["web-1"]))
    site.db.execute("DELETE FROM lanes WHERE name = 'web-1'")
    site.db.execute("UPDATE runs SET published_at = published_at - interval '1m'")

    republish_lost(site.app)

    assert site.db.values("SELECT lane FROM runs WHERE state = 'queued'") == ["web-1"] * 2


def test_check_refuses_a_lane_that_it_can_tell_is_unknown(site, job):
    site.job(instances=["web-1", "web-4"], steps=[look("look", lane="{{ instance }}")])

    said = site.command("matins", "check", check=False).stderr

    assert "matins.yaml has no lane 'web-4'; did you mean 'web-3'? (in job.web-4)" in said
