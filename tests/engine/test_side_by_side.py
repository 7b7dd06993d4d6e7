"""The reads of one turn, and a vote's voters, run at once. All else keeps its order."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from matins.testing import call, finish
from matins_worker.claim import Stop
from matins_worker.model.budget import Budget
from matins_worker.parallel import batches
from matins_worker.replay.commands import dry_run
from matins_worker.replay.runner import job_on_disk
from tests.support.waiting import wait_for

VOTE = {
    "id": "it",
    "ask": {
        "prompt": "Is it?",
        "schema": {
            "type": "object",
            "properties": {"yes": {"type": "boolean"}},
            "required": ["yes"],
        },
    },
    "vote": {"field": "yes", "prompts": ["One?", "Two?", "Three?"]},
}


@pytest.fixture
def begin(site):
    """Gives the run to the worker in another thread."""
    with ThreadPoolExecutor() as threads:

        def begin(script):
            site.model.script = script
            site.worker.start()
            threads.submit(site.claim, run := site.fire())
            return run

        yield begin
        for gate in site.world._gates.values():
            gate.open()


def looks(*places):
    return [call("look", at=place) for place in places]


def test_eight_reads_are_all_in_flight_at_once(site, begin):
    site.job()
    gate = site.world.hold("look", count=8)

    run = begin([looks(*["look"] * 8), finish("no-op")])

    gate.wait_until_reached()
    gate.open()
    assert site.wait(run).verdict == "no-op"


def test_a_result_is_committed_as_it_comes_and_counts_in_the_order_asked(site, begin):
    site.job(memory={"save": {"last": "{{ results.look.saw }}"}})
    slow = site.world.hold("a")

    run = begin([looks("a", "b"), finish("no-op")])

    wait_for(lambda: [s.position for s in site.steps(run)] == ["agent/1", "agent/1.2"])
    slow.open()
    site.wait(run)
    assert [result["saw"] for result in site.model.requests[-1].results("look")] == ["a", "b"]
    assert [s.position for s in site.steps(run)][1:3] == ["agent/1.1", "agent/1.2"]
    assert site.json("memory", "job") == {"last": "b"}


@pytest.mark.parametrize("between", [call("ask"), call("save_memory", changes={"a": 1})])
def test_a_write_or_a_memory_call_follows_the_reads_before_it_and_precedes_the_rest(site, between):
    site.job(agent={"skills": ["*", "save_memory"]})

    run = site.run([[*looks("a", "b"), between, *looks("c", "d")], finish("no-op")])

    *before, middle, c, d = site.steps(run)[1:-1]
    assert [step.name for step in (*before, middle, c, d)] == ["look"] * 2 + [between.name] + [
        "look"
    ] * 2
    visited = list(site.world.visits)
    assert ({*visited[:2]}, {*visited[-2:]}) == ({"a", "b"}, {"c", "d"})


def test_calls_of_one_sequence_keep_their_order():
    calls = ["a1", "b1", "a2", "-1", "-2", "a3"]

    found = batches(calls, lambda each: None if each[0] == "-" else each[0])

    assert [*filter(None, found)] == [[["a1", "a2"], ["b1"]], [["-1"]], [["-2"]], [["a3"]]]


def test_after_a_crash_only_the_reads_in_flight_are_made_again(site):
    site.job()
    site.model.script = [looks("a", "b", "c"), finish("no-op")]
    run = site.fire()

    site.claim(run, during="look")
    site.pass_time(run)

    assert site.work(run).verdict == "no-op"
    assert sorted(site.world.visits.values()) == [1, 1, 2]


def test_voters_are_asked_at_once_and_each_holds_its_own_room(site, begin):
    site.config(models={"default": {"name": "m", "max_output_tokens": 1000}})
    site.job(steps=[VOTE])
    gate = site.world.hold("voter", count=3)

    run = begin(lambda _: site.world.reach("voter") or json.dumps({"yes": True}))

    gate.wait_until_reached()
    assert 3000 < site.db.value("SELECT held_tokens FROM runs") < 4000
    gate.open()
    assert site.wait(run).output == {"yes": True}
    assert site.db.value("SELECT sum(tokens) FROM spend") == site.get(run).tokens


def test_voters_cannot_overspend_together(site, begin, monkeypatch):
    site.config(models={"default": {"name": "m", "max_output_tokens": 1000}})
    site.job(steps=[VOTE], limits={"tokens": 2000})
    reserve, granted = Budget.reserve, []

    def noting(*arguments):
        try:
            hold = reserve(*arguments)
        except Stop:
            granted.append(False)
            raise
        granted.append(True)
        return hold

    def voter(_):
        wait_for(lambda: len(granted) >= 3, "every voter to ask for room")
        return json.dumps({"yes": True})

    monkeypatch.setattr(Budget, "reserve", noting)

    assert site.run(voter).output == {"yes": True}
    assert (sum(granted[:3]), sum(granted)) == (1, 3)


def test_a_childs_reads_count_in_the_order_asked(site):
    agent = {"goal": "Look.", "skills": ["look"]}
    site.job(
        steps=[{"id": "it", "for_each": "range(1)", "agent": agent}],
        memory={"save": {"last": "{{ results.look.saw }}"}},
    )
    site.worker.start()
    slow = site.world.hold("a")

    with ThreadPoolExecutor() as threads:
        threads.submit(site.run, [looks("a", "b"), finish("no-op")])
        wait_for(lambda: site.db.value("SELECT true FROM steps WHERE position = 'it/1.2'"))
        slow.open()

    assert site.json("memory", "job") == {"last": "b"}


def test_a_dry_runs_reads_run_side_by_side_too(site):
    site.job()
    site.model.script = [looks("look", "look"), finish("no-op")]
    gate = site.world.hold("look", count=2)

    with ThreadPoolExecutor() as threads:
        file = job_on_disk(site.settings, "job")
        report = threads.submit(dry_run, site.app, file, {}, None, None, embedded=False)
        gate.wait_until_reached()
        gate.open()

    assert report.result()["verdict"] == "no-op"
