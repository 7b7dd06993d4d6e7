"""Dropping the items that a job has already handled."""

import json
from datetime import timedelta

import pytest

from matins.db.system import history
from matins.operations import repair
from matins.testing import call, finish
from tests.support.flows import look

SKILLS = """
import json, time
from pathlib import Path
from matins import Context, File, SkillError, skill

@skill.read
def news(ctx: Context, ids: list, limit: int | None = None, fail: bool = False):
    new = ctx.only_new([{"id": id} for id in ids], "id", expires="10d", limit=limit)
    if fail:
        raise SkillError("Oops.")
    return [each["id"] for each in new]

@skill.read
def many(ctx: Context, start: int):
    return len(ctx.only_new(f"https://example.com/{n}" for n in range(start, start + 100_000)))
"""
BY_SKILL = {"id": "new", "skill": "news", "with": {"ids": "{{ input.ids }}"}}
BY_STEP = {"id": "new", "only_new": {"items": "input.ids", "expires": "10d"}}
either = pytest.mark.parametrize("step", [BY_SKILL, BY_STEP], ids=["skill", "step"])


@pytest.fixture(autouse=True)
def _skills(site):
    site.write("skills/news.py", SKILLS)


def new(site, *ids, job="job"):
    return site.run([], job, input={"ids": list(ids)}).output


@either
def test_each_item_is_new_once_to_each_job(site, step):
    site.job(steps=[step])
    site.job("other", steps=[step])

    assert new(site, "a", 7, "a") == ["a", 7]
    assert new(site, "c", "7", "a", "b") == ["c", "b"]
    assert (new(site, "a"), new(site, "a", job="other")) == ([], ["a"])


@either
def test_the_ids_commit_with_the_verdict_even_after_a_crash(site, step):
    site.job(steps=[step, look("then")], limits={"attempts": 2})
    site.world.faults["then"] = ["refuse"] * 2
    assert site.run([], input={"ids": ["a"]}).state == "failed"

    run = site.claim(site.fire(input={"ids": ["a"]}), after="new/1")
    assert site.db.value("SELECT count(*) FROM handled") == 0
    assert site.json("show", site.work(run).id)["stages"][0]["output"] == ["a"]

    assert site.json("show", site.run([], input={"ids": ["a"]}).id)["stages"][0]["output"] == []


@either
def test_an_id_is_kept_for_as_long_as_it_keeps_being_seen(site, clock, step):
    site.job(steps=[step])
    new(site, "stays", "leaves")

    clock.advance("9d")
    assert new(site, "stays") == []
    clock.advance("9d")
    history.prune_batch(site.db, timedelta(days=90), 100)

    assert site.db.value("SELECT count(*) FROM handled") == 1
    assert new(site, "stays", "leaves") == ["leaves"]


def test_past_a_limit_the_rest_stay_new_and_a_failed_call_notes_none(site):
    site.job(agent={"skills": ["news"]})

    for arguments in ({"limit": 2}, {"fail": True}, {}):
        site.run(
            [[call("news", ids=[1, 2, 3], **arguments), call("news", ids=[])], finish("no-op")]
        )

    results = [request.results()[0] for request in site.model.requests[1::2]]
    assert results == [[1, 2], {"error": "Oops."}, [3]]


def test_the_items_of_a_child_that_failed_wait_for_its_retry(site):
    each = {"items": "input.ids", "on_error": "continue"}
    agent = {"goal": "{{ item }}", "skills": ["news"]}
    site.job(steps=[{"id": "a", "for_each": each, "agent": agent}])

    def script(request):
        item = request.prompt.partition("Your job: ")[2][0]
        verdict = "blocked" if item == "y" and request.turn == 1 else "no-op"
        return finish(verdict) if request.turn and request.turn != 2 else call("news", ids=[item])

    run = site.run(script, input={"ids": ["x", "y"]})
    assert (run.reason, site.db.value("SELECT count(*) FROM handled")) == ("partial", 1)

    site.work(repair.retry(site.app, run.id, by="ann"))
    assert site.db.value("SELECT count(*) FROM handled") == 2


def test_it_works_at_100_000(site):
    site.job(steps=[{"id": "a", "skill": "many", "with": {"start": "{{ input.start }}"}}])

    counts = [site.run([], input={"start": start}).output for start in (0, 234)]

    assert (counts, site.db.value("SELECT count(*) FROM handled")) == ([100_000, 234], 100_234)


@pytest.mark.parametrize(
    ("ids", "why"),
    [
        ("abc", "needs a list"),
        ([{"url": None}], "the id of item 0 is empty"),
        ([{}], "no attribute 'url'"),
    ],
)
def test_items_that_cannot_be_told_apart_stop_the_run(site, ids, why):
    site.job(steps=[{"id": "new", "only_new": {"items": "input.ids", "id": "item.url"}}])

    assert why in site.run([], input={"ids": ids}).headline


@either
def test_a_dry_run_and_a_replay_see_what_is_new_and_change_nothing(site, step):
    site.job(steps=[step])
    new(site, "a"), new(site, "a", "b")

    tried = site.json("run", "job", "--dry-run", "--input", json.dumps({"ids": ["a", "c"]}))

    assert (tried["output"], site.json("replay", "job")["counts"]) == (["c"], {"same": 2})
    assert new(site, "c") == ["c"]
