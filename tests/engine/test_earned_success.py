"""A write counts only if it ran and succeeded, and a run that falls short says so."""

import pytest

from matins.maintenance.triggers import admit_chained
from matins.operations.attention import concerns
from matins.testing import call, finish
from tests.support.flows import children, look, texts, write

SKILLS = """
    from concurrent.futures import ThreadPoolExecutor
    from contextlib import closing
    import sqlite3
    from typing import Any
    from pydantic import BaseModel
    from matins import Context, skill
    from . import probes

    @skill.write
    async def streams(ctx: Context):
        yield probes.act(ctx, "streams")

    @skill.write
    def yields(ctx: Context):
        yield probes.act(ctx, "yields")

    @skill.write
    def maps(ctx: Context):
        return {"sent": map(lambda text: probes.act(ctx, text), ["maps"])}

    @skill.write
    def forgets_await(ctx: Context):
        async def send():
            return probes.act(ctx, "forgets_await")
        return send()

    @skill.write
    def submits(ctx: Context):
        return ThreadPoolExecutor().submit(probes.act, ctx, "submits")

    @skill.write
    def inserts():
        with closing(sqlite3.connect(":memory:")) as db:
            return db.execute("CREATE TABLE orders (id)")

    class Change(BaseModel):
        title: str
        assignee: str | None = None

    @skill.write
    def update(change: Change, value: Any = None, count: int = 1):
        return change.model_dump(exclude_unset=True)

    @skill.write(timeout="1s")
    def vague(ctx: Context):
        probes.act(ctx, "vague")

    @vague.reconcile
    def found():
        return False
"""
TITLE = {"change": {"title": "x"}}


@pytest.fixture(autouse=True)
def _skills(site):
    site.write("skills/lazy.py", SKILLS)


def test_a_write_that_returns_its_work_undone_has_it_done(site):
    names = ["streams", "yields", "maps", "forgets_await", "submits"]
    site.job()

    run = site.run([[*map(call, names)], finish("acted")])

    assert (run.verdict, texts(site)) == ("acted", names)
    assert site.steps(run)[1].result == [{"number": 1}]


def test_a_write_that_returns_a_closed_cursor_was_still_made(site):
    site.job()

    assert site.run([call("inserts"), finish("acted")]).verdict == "acted"


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        (TITLE, {"change": {"title": "x", "assignee": None}}, "ok"),
        ({"change": {"title": "x", "assignee": None}}, TITLE, "ok"),
        (TITLE | {"value": 1}, TITLE | {"value": True}, "ok"),
        (TITLE | {"value": 1}, TITLE | {"value": 1.0}, "ok"),
        (TITLE, TITLE | {"count": "1"}, "duplicate"),
        (TITLE | {"value": {"a": 1, "b": 2}}, TITLE | {"value": {"b": 2, "a": 1}}, "duplicate"),
    ],
)
def test_calls_are_duplicates_only_if_the_skill_gets_the_same(site, first, second, status):
    site.job()
    site.model.script = [call("update", **first), call("update", **second), finish("acted")]

    whole = site.work(site.fire())
    resumed = site.work(site.claim(site.fire(), after=2))

    for run in (whole, resumed):
        assert [s.status for s in site.steps(run) if s.kind == "write"] == ["ok", status]


def test_a_read_back_that_answers_false_is_not_taken_for_the_result(site):
    site.job()
    site.world.faults["before effect"] = ["raise"]

    run = site.run([call("vague"), finish("acted")])

    assert (run.state, run.reason) == ("waiting", "unknown_write")


def each(over, step):
    return step | {"for_each": {"items": over, "on_error": "continue"}, "retries": 0}


def test_a_list_of_which_every_item_fails_is_a_problem(site, room):
    site.job(steps=[each("'abc' | list", look("work") | {"with": {"at": "{{ item }}"}})])
    site.world.faults.update({at: ["refuse"] for at in "abc"})

    run = site.run([])
    site.deliver()

    assert (run.verdict, run.reason) == ("blocked", "partial")
    assert room.said("headline") == ["Nothing was changed. It went on past failures in work."]
    site.json("retry", run.id)
    assert (site.work(run).verdict, site.get(run).reason) == ("no-op", None)


def test_a_partial_run_is_seen_and_its_retry_does_only_what_failed(site, room):
    send = each("'abc' | list", write("send", "{{ item }}"))
    send["for_each"]["concurrency"] = 1
    site.job(steps=[send, write("report")], notify={"when": "change"})
    site.world.faults["before effect"] = [None, "refuse"]

    run = site.run([])
    site.deliver()

    assert (run.verdict, run.reason, texts(site)) == ("acted", "partial", ["a", "c", "report"])
    assert room.said("verdict", "reason") == [("acted", "partial")]
    assert [(c.kind, c.run) for c in concerns(site.app)] == [("partial", run.id)]
    assert site.json("retry", "--job", "job") == []

    site.json("retry", "--reason", "partial")
    run = site.work(run)

    assert (run.verdict, run.reason, texts(site)[3:]) == ("acted", None, ["b"])
    assert [child["verdict"] for child in children(site, run)] == ["acted"] * 3
    assert concerns(site.app) == []
    assert site.command("matins", "retry", run.id, check=False).returncode == 1


def test_steps_that_were_gone_past_are_retried_in_order(site):
    steps = [write(id, on_fail="continue", retries=0) for id in "ab"]
    steps[1]["with"] = {"text": "b after {{ steps.a }}"}
    site.job(steps=steps)
    site.world.faults["before effect"] = ["refuse", "refuse"]
    run = site.run([])
    assert (run.verdict, run.reason, texts(site)) == ("no-op", "partial", [])

    site.json("retry", run.id)

    assert (site.work(run).reason, texts(site)) == (None, ["a", 'b after {"number": 1}'])


def test_a_retry_runs_what_was_skipped_and_names_what_it_cannot_redo(site):
    fetch = look("fetch", on_fail="continue", retries=0)
    site.job(
        steps=[fetch, write("store", **{"if": "steps.fetch"}), write("mail", "{{ steps.store }}!")]
    )
    site.world.faults["fetch"] = ["refuse"]
    run = site.run([])

    site.json("retry", run.id)
    run = site.work(run)

    assert (run.reason, texts(site)) == ("partial", ["None!", "store"])
    assert run.headline.endswith("Not redone, and so without what the retry mended: mail.")


@pytest.mark.parametrize(
    ("over", "faults", "sent", "reason"),
    [
        ("steps.fetch", [], ["a", "b"], None),
        ("steps.fetch | select | list", [], ["a"], "partial"),
        ("steps.fetch | select | list", ["refuse"], ["a"], "partial"),
    ],
)
def test_a_list_made_from_a_mended_one_is_renewed_or_stays_partial(
    site, over, faults, sent, reason
):
    fetch = each("'ab' | list", look("fetch") | {"with": {"at": "{{ item }}"}})
    site.job(steps=[fetch, each(over, write("send", "{{ item.saw }}"))])
    site.world.faults.update({"b": ["refuse"], "before effect": [*faults]})
    run = site.run([])

    site.json("retry", run.id)

    assert (site.work(run).reason, texts(site)) == (reason, sent)


def test_a_retry_does_not_go_back_over_work_that_is_done(site):
    verify = {"id": "verify", "rule": "false", "on_fail": {"back_to": "charge", "then": "continue"}}
    site.job(steps=[write("charge"), verify, write("report")])
    run = site.run([])

    site.json("retry", run.id)

    assert (site.work(run).reason, texts(site)) == ("partial", ["charge", "charge", "report"])


def test_a_retry_does_not_fire_a_follower_twice(site):
    site.job(steps=[write("a", on_fail="continue", retries=0), write("b")])
    site.job("follow", triggers=[{"job": "job"}], steps=[write("invoice")])
    site.world.faults["before effect"] = ["refuse"]
    run = site.run([])
    site.json("retry", run.id)
    site.work(run)

    admit_chained(site.app)

    assert [run.firings for run in site.runs("follow")] == [2]


def test_a_write_beside_a_failed_one_does_not_put_it_right(site):
    site.job()
    site.world.faults["before effect"] = ["refuse"]
    both = [call("ask", text=name) for name in ("first", "second")]

    run = site.run([both, finish("acted", "Mailed both.")])

    assert (run.verdict, run.reason) == ("acted", "partial")


def test_an_agent_that_goes_on_past_a_failed_write_is_partial(site):
    site.job()
    site.world.faults["before effect"] = ["refuse"]
    script = [call("look"), call("ask"), finish("no-op", "All fine.")]

    run = site.run(script)

    assert (run.verdict, run.reason) == ("no-op", "partial")
    assert run.headline == "ask failed: refused at before effect. The agent went on: All fine."
    site.json("retry", run.id)
    site.model.script = [*script, call("ask"), finish("acted")]
    assert (site.work(run).verdict, site.get(run).reason, texts(site)) == ("acted", None, ["hello"])


@pytest.mark.parametrize("spread", [{}, {"retries": 1}, {"for_each": "[1]"}])
def test_a_result_can_be_given_after_the_write_was_settled_without_one(site, spread):
    number = "steps.pay[0].number" if "for_each" in spread else "steps.pay.number"
    site.job(steps=[write("pay", **spread), write("mail", f"receipt {{{{ {number} }}}}")])
    site.world.faults["after effect"] = ["raise"]
    run = site.run([])
    early = site.command("matins", "resolve", run.id, "--result", "{}", check=False)
    assert "If it took effect, add --happened" in early.stderr

    settled = site.command("matins", "resolve", run.id, "--happened")
    assert f"matins resolve {run.id[:8]} --result JSON" in settled.stdout
    assert site.work(run).reason == "template_error"
    for result in ('{"wrong": 1}', '{"number": 7}'):
        site.json("resolve", run.id, "--result", result)
    site.json("retry", run.id)

    assert (site.work(run).verdict, texts(site)) == ("acted", ["pay", "receipt 7"])


def test_items_that_start_after_a_correction_get_the_new_result(site):
    each_item = {"items": "'ab' | list", "concurrency": 1}
    mail = write("mail", "{{ item }} {{ steps.pay.number }}", for_each=each_item)
    site.job(steps=[write("pay"), mail])
    site.world.faults["after effect"] = ["raise", "raise"]
    run = site.run([])
    site.json("resolve", run.id, "--happened", "--result", '{"number": 1}')
    site.work(run)

    site.json("resolve", run.id, "--result", '{"number": 7}')
    site.json("resolve", run.id, "--happened")
    site.work(run)

    assert texts(site) == ["pay", "a 1", "b 7"]
    late = site.command("matins", "resolve", run.id, "--happened", "--result", "1", check=False)
    assert "give --result alone" in late.stderr


def test_the_result_that_a_skill_gave_cannot_be_replaced(site):
    site.job(steps=[write("pay")])

    refused = site.command("matins", "resolve", site.run([]).id, "--result", "1", check=False)

    assert "no such write that is unknown, or that was settled by hand" in refused.stderr
