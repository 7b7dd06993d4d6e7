"""`matins spend`: exact, whatever becomes of the runs."""

from datetime import timedelta

import pytest

from matins.db.system.history import prune_batch
from matins.testing import HttpError, call, finish
from tests.support.clock import MONDAY

LOOKS = [call("look"), finish("no-op")]
SUMS = ("input_tokens", "cached_tokens", "output_tokens", "cost")


@pytest.fixture(autouse=True)
def _models(site):
    models = {
        entry: {"name": name, "base_url": site.model.url, "price": {"input": price, "output": 9}}
        for entry, name, price in (("default", "small", 1), ("big", "large", 100))
    }
    site.config(models=models)


def sums(rows):
    return pytest.approx([sum(row[name] for row in rows) for name in SUMS])


def spend(site, by, *more, show="runs"):
    rows = site.json("spend", "--by", by, *more)
    return [(*(row[key] for key in by.split(",")), row[show]) for row in rows]


def test_it_adds_up_to_the_runs_by_every_key_and_outlives_them(site, clock):
    ask = {"id": "a", "ask": {"prompt": "p", "model": "big"}, "for_each": "range(3)"}
    site.job("flow", tags=["x", "y"], steps=[ask, {"id": "b", "ask": "p"}])
    site.job("free", steps=[{"id": "r", "rule": True}])
    site.job(instances=["a", "b"], tags=["x"])
    site.run(["Yes."], "flow")
    site.run([], "free")
    site.run(LOOKS, "job.a")
    clock.advance("1d")
    site.run(LOOKS, "job.a")
    site.run(LOOKS, "job.b")
    runs = site.json("runs")

    prune_batch(site.db, timedelta(), 100)

    assert (site.json("runs"), runs[0]["cost"] > 0) == ([], True)
    for by in ("job", "file", "model", "day", "job,model,day", ""):
        assert [sum(row[name] for row in site.json("spend", "--by", by)) for name in SUMS] == sums(
            runs
        )
    assert spend(site, "job") == [("flow", 1), ("job.a", 2), ("job.b", 1), ("free", 1)]
    assert spend(site, "file") == [("flow", 1), ("job", 3), ("free", 1)]
    assert spend(site, "model") == [("large", 1), ("small", 4)]
    assert spend(site, "tag") == [("x", 4), ("y", 1), (None, 1)]
    assert spend(site, "day") == [("2027-03-01", 3), ("2027-03-02", 2)]
    assert spend(site, "job", "job", "--since", "2027-03-02") == [("job.a", 1), ("job.b", 1)]
    assert spend(site, "model", "--tag", "y", "--until", "2027-03-01") == [
        ("large", 1),
        ("small", 1),
    ]
    clock.advance("7d")
    assert (spend(site, "day"), len(spend(site, "day", "--since", "30d"))) == (
        [("2027-03-02", 2)],
        2,
    )


def test_a_run_that_loses_its_worker_fails_and_is_retried_is_counted_once(site):
    site.job()
    site.model.script = [call("look"), call("look"), HttpError(400)]
    run = site.fire()
    site.claim(run, after="agent/1")
    site.pass_time(run)
    assert site.work(run).state == "failed"

    site.json("retry", run.id)
    site.model.script[2] = finish("no-op")
    site.work(run)

    (row,) = site.json("spend")
    assert (row["runs"], [row[name] for name in SUMS]) == (1, sums(site.json("runs")))
    assert len([step for step in site.steps(run) if step.tokens]) == 3


def test_each_reuse_saves_what_the_run_that_it_reuses_spent(site):
    site.write("skills/same.py", "from matins import skill\n@skill.read\ndef same(): return 1")
    site.job(agent={"reuse": "1h", "skills": ["same"]})

    first, *_ = (site.run([call("same"), finish("no-op")]) for _ in range(4))

    for by, runs in (("job", 4), ("model", 1)):
        (row,) = site.json("spend", "--by", by)
        assert (row["runs"], row["saved_tokens"]) == (runs, 3 * first.tokens)
        assert (row["cost"], row["saved_cost"]) == pytest.approx((first.cost, 3 * first.cost))
    assert "SAVED COST" in site.command("matins", "spend").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["spend", "--by", "modle"], "--by: unknown key 'modle'; did you mean 'model'?"),
        (["spend", "--since", "last week"], "or give an age, such as 2h or 7d"),
        (["spend", "--since", "1d", "--until", "2d"], "--since must not be later than --until"),
        (["spend", "nothing"], "unknown job 'nothing'"),
        (["runs", "--until", "soon"], "--until: "),
    ],
)
def test_bad_arguments_are_named(site, arguments, message):
    assert message in site.command("matins", *arguments, check=False).stderr


def test_runs_are_listed_between_two_times(site, clock):
    site.job(instances=["a", "b"], steps=[{"id": "r", "rule": True}])
    for day in range(4):
        clock.set(MONDAY + timedelta(days=day + 1, hours=9))
        site.run([], f"job.{'ab'[day % 2]}", key=str(day))

    def keys(*arguments):
        return "".join(run["key"] for run in site.json("runs", *arguments))

    assert keys("--since", "25h") == "32"
    assert keys("job", "--since", "2027-03-03", "--until", "2027-03-04") == "21"
    assert keys("job.a", "--until", "2027-03-04 08:00", "--verdict", "no-op") == "0"
    assert keys("job", "--limit", "3", "--verdict", "no-op") == "321"
