"""Replays and dry runs: what they report, and that they touch nothing real."""

import json
from datetime import timedelta

import pytest
import redis

from matins.db.system import history
from matins.db.workflow import externals
from matins.operations.repair import retry
from matins.runs import callbacks
from matins.testing import HttpError, call, finish
from tests.support.findings import found, states, stating
from tests.support.flows import look, texts, write
from tests.support.store import TABLES

FOUND = {"type": "object"}


def inspector(request):
    """Does what its goal says, so that editing the goal changes what it does."""
    goal = request.prompt.partition("Your job: ")[2].partition("\n")[0]
    script = [call("look", at="elsewhere") if "elsewhere" in goal else call("look")]
    if "write" in goal and "broken" in request.prompt:
        script.append(call("keyed", topic="disk", text="loud" if "loud" in goal else "quiet"))
    details = {"count": "one" if "words" in goal else 1}
    return [*script, finish("acted" if script[1:] else "no-op", details=details)][request.turn]


def edit(site, goal, name="job"):
    """On disk only."""
    path = site.root / f"jobs/{name}.yaml"
    spec = json.loads(path.read_text())
    spec["agent"]["goal"] = goal
    path.write_text(json.dumps(spec))


@pytest.fixture
def past(site):
    """Quiet, then a fault, then the same fault, whose key is already written."""
    agent = {"goal": "Look, and write.", "schema": FOUND, "context": "{{ now }} {{ window }}"}
    site.job(agent=agent, memory={"save": {"last": "{{ input.state }}"}})
    found = [site.run(inspector, input={"state": state}) for state in ("fine", "broken", "broken")]
    assert [run.verdict for run in found] == ["no-op", "acted", "no-op"]
    return found


def replay(site, *options):
    done = site.command("matins", "replay", "job", "--json", *options, check=False)
    report = json.loads(done.stdout or pytest.fail(done.stderr))
    assert done.returncode == (not report["passed"])
    return report


def results(report):
    return [run["result"] for run in report["runs"]][::-1]


def everything(site):
    rows = {
        t: site.db.values(f"SELECT t::text FROM {t} t ORDER BY 1") for t in site.db.values(TABLES)
    }
    ours = f"{site.settings.redis_prefix}*"
    with redis.Redis.from_url(site.settings.redis) as client:
        # A breaker's recent calls lapse after ten seconds, which would look like a change.
        for key in client.keys(ours):
            client.persist(key)
        keys = {key: client.dump(key) for key in client.keys(ours)}
    return rows, keys, list(site.world.effects)


def test_an_unchanged_job_gets_the_same_prompts_and_verdicts_with_no_live_call(site, past, room):
    before, visits = everything(site), dict(site.world.visits)
    sent = sorted(json.dumps(request.messages) for request in site.model.requests)
    site.model.requests.clear()

    report = replay(site)

    assert (report["passed"], results(report)) == (True, ["same"] * 3)
    assert sorted(json.dumps(request.messages) for request in site.model.requests) == sent
    assert (everything(site), site.world.visits, room.messages) == (before, visits, [])


def test_a_changed_verdict_fails_past_the_tolerance(site, past):
    edit(site, "Only look.")

    report = replay(site)

    assert (report["passed"], results(report)) == (False, ["same", "changed", "same"])
    gone = {"skill": "keyed", "old": {"topic": "disk", "text": "quiet"}, "new": None}
    assert report["runs"][1]["writes"] == [gone]
    assert [replay(site, "--tolerance", n)["passed"] for n in ("1", "33%")] == [True, False]


def test_changed_arguments_structure_and_cost_are_shown_and_fail_only_if_strict(site, past):
    edit(site, "Look, and write loud words." + " Really." * 200)

    shown = site.command("matins", "replay", "job").stdout

    assert '~ keyed.text: "quiet" -> "loud"' in shown
    assert shown.count("~ output.count: number became text") == 3
    assert "Replayed 3: 3 differs." in shown
    assert " now (+" in shown
    assert not replay(site, "--strict", "--last", "1")["passed"]


def test_a_read_that_was_never_recorded_diverges_and_does_not_go_live(site, past):
    edit(site, "Look elsewhere, and write.")

    report = replay(site, "--last", "1")

    assert (report["passed"], results(report)) == (False, ["diverged"])
    assert site.world.visits["elsewhere"] == 0


def test_a_read_with_its_default_spelt_out_is_the_same_read(site, past):
    site.model.script = [
        call("look", at="look"),
        call("look", at=1),
        finish("no-op", details={"count": 1}),
    ]

    assert results(replay(site, "--last", "1")) == ["same"]


def test_another_model_and_a_budget_of_its_own(site, past):
    budget = past[2].tokens * 3 // 2
    site.model.requests.clear()

    report = replay(site, "--model", "cheaper", "--budget", str(budget), "--concurrency", "1")

    assert {request.body["model"] for request in site.model.requests} == {"cheaper"}
    assert (results(report)[0], results(report)[-1]) == ("unfinished", "same")
    assert sum(run["new"]["tokens"] for run in report["runs"]) <= budget
    site.model.script = [HttpError(401)]
    assert not replay(site, "--last", "1")["passed"]


def test_pinned_runs_outlive_pruning_and_join_every_replay(site, past):
    site.json("pin", past[1].id)
    assert [run["run"] for run in replay(site, "--last", "1")["runs"]] == [past[2].id, past[1].id]

    history.prune_batch(site.db, timedelta(), 10)

    assert results(replay(site)) == ["same"]
    assert "pruned" in site.command("matins", "pin", past[0].id, check=False).stderr
    site.json("unpin", past[1].id)
    refused = site.command("matins", "replay", "job", "--last", "0", check=False)
    assert "no pinned run" in refused.stderr


def test_a_workflow_replays_its_children_its_callbacks_and_its_answers(site, room):
    site.app.settings = site.settings = site.settings.replace(console_url="http://console")
    outside = {
        "skill": "ask",
        "with": {"text": "{{ callback.url }}"},
        "callback": {"unsigned": True},
    }
    steps = [
        look("each", for_each="range(2)", **{"with": {"at": "n{{ item }}"}}),
        {"id": "out", "external": outside | {"succeeded": "result.score > 1"}},
        {"id": "ok", "approval": "Go?"},
        write("ship", "{{ steps.each[1].saw }} {{ steps.ok.comment }}"),
        {"id": "say", "notify": "Shipped."},
    ]
    site.job(steps=steps)
    run = site.run([])
    callbacks.receive(site.app, *externals.awaited(site.db, run.id), {"score": 2})
    site.work(run)
    site.json("approve", run.id, "--comment", "fine")
    assert (site.work(run).verdict, texts(site)[1]) == ("acted", "n1 fine")
    before = everything(site)

    assert results(replay(site)) == ["same"]
    path = site.root / "jobs/job.yaml"
    clean = path.read_text()
    for old, new, result in (("score > 1", "score > 5", "changed"), ('"ok"', '"sure"', "diverged")):
        path.write_text(
            clean.replace(old, new).replace("steps.ok", f"steps.{'sure' if 'ok' in old else 'ok'}")
        )
        assert results(replay(site)) == [result]
    assert everything(site) == before


def test_a_dry_run_reads_live_shows_its_prompt_and_writes_and_changes_nothing(site, past, room):
    edit(site, "Now, {{ memory.last }}.")
    site.model.script = [
        [call("look", at="live"), call("forget", key="topic:disk")],
        [call("keyed", topic="disk"), call("keyed", topic="cpu", text="x" * 300), call("ask")],
        finish("acted", details={}),
    ]
    before = everything(site)

    report = site.json("run", "job", "--dry-run", "--input", '{"state": "odd"}')
    shown = site.command("matins", "run", "job", "--dry-run", "--input", '{"state": "odd"}').stdout

    assert report["prompts"] == [site.model.requests[-4].messages[:2]]
    assert past[2].created_at.isoformat() in report["prompts"][0][1]["content"]
    assert [w["arguments"].get("topic") for w in report["writes"]] == ["cpu", None]
    assert "Your job: Now, broken." in shown
    assert f'would write keyed(topic="cpu", text="{"x" * 300}")' in shown
    assert site.world.visits["live"] == 2
    assert (everything(site), room.messages) == (before, [])


def test_a_dry_run_needs_no_apply_assumes_a_yes_and_ends_at_outside_work(site):
    outside = {"skill": "ask", "poll": {"skill": "look", "until": "true"}}
    steps = [
        {"id": "ok", "approval": "Go {{ key }}?"},
        {"id": "out", "external": outside, "on_fail": "continue"},
        write("never"),
    ]
    site.write("jobs/new.yaml", json.dumps({"owner": "me", "key": "k{{ input }}", "steps": steps}))

    report = site.json("run", "new", "--dry-run", "--input", "7")

    assert report["questions"] == [{"step": "ok", "message": "Go k7?"}]
    assert (report["reason"], len(report["writes"])) == ("simulated", 1)
    assert (site.world.visits, site.json("jobs")) == ({}, [])


def rewrite(site, old, new, path="jobs/job.yaml"):
    text = (site.root / path).read_text()
    assert old in text
    (site.root / path).write_text(text.replace(old, new))


def polled(id, **fields):
    poll = {"skill": "look", "with": {"at": "status"}, "until": "result.saw"}
    return {"id": id, "external": {"skill": "ask", "poll": poll} | fields}


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ('"status"', '"another"', "diverged"),
        ("result.saw", "not result.saw", "diverged"),
        ("staging", "production", "differs"),
        ('{"id": "last", "rule": true}', '{"id": "other", "rule": true}', "differs"),
    ],
)
def test_a_change_to_a_workflow_is_never_the_same(site, old, new, result):
    site.app.settings = site.settings = site.settings.replace(console_url="http://console")
    url = {"text": "https://ci/staging?to={{ callback.url }}"}
    called = {"id": "a", "external": {"skill": "ask", "with": url, "callback": {"unsigned": True}}}
    site.job(steps=[called, polled("b"), {"id": "last", "rule": True}])
    run = site.run([])
    callbacks.receive(site.app, *externals.awaited(site.db, run.id), {})
    site.work(run)

    rewrite(site, old, new)

    assert results(replay(site)) == [result]


def test_a_skills_new_key_changes_a_verdict_and_its_new_default_nothing(site, past):
    rewrite(
        site, "topic: str, text", "topic: str, tag: str | None = None, text", "skills/probes.py"
    )
    assert results(replay(site)) == ["same"] * 3

    rewrite(site, "topic:{topic}", "subject:{topic}", "skills/probes.py")
    assert results(replay(site)) == ["same", "same", "changed"]


def test_an_agent_meets_its_errors_and_duplicates_again_in_order(site):
    site.job()
    site.world.faults |= {"look": ["refuse"], "before effect": ["refuse"]}
    calls = [call("look"), call("look"), *(call("ask", text=text) for text in "aaaba")]
    site.run([*calls, finish("acted")])
    sent = site.model.requests[-1].messages

    assert results(replay(site)) == ["same"]
    assert site.model.requests[-1].messages == sent


def test_runs_that_were_retried_refused_or_timed_out_replay_as_they_ended(site):
    site.job(steps=[{"id": "a", "skill": "keyed", "with": {"topic": "t"}}, look("b", retries=0)])
    site.world.faults["b"] = ["refuse"]
    assert site.work(retry(site.app, site.run([]).id, afresh=True, by="me")).verdict == "acted"
    assert results(replay(site, "--last", "1")) == ["same"]

    site.job(steps=[{"id": id, "needs": [], "approval": "Go?"} for id in "ab"])
    run = site.run([])
    site.json("reject", run.id, "--step", "b")
    assert site.work(run).reason == "rejected"
    assert results(replay(site, "--last", "1")) == ["same"]

    slow = polled("a", timeout="1ms")
    slow["external"]["poll"]["until"] = False
    site.job(steps=[slow | {"on_fail": "continue"}])
    assert site.run([]).verdict == "acted"
    assert results(replay(site, "--last", "1")) == ["same"]


def test_leave_to_make_one_call_is_not_replayed_for_another(site):
    site.job(agent={"approval": {"skills": "ask"}})
    run = site.run([call("ask", text="this"), finish("acted")])
    site.json("approve", run.id)
    site.work(run)
    assert results(replay(site)) == ["same"]

    site.model.script = [call("ask", text="that"), finish("acted")]

    assert results(replay(site)) == ["diverged"]


def test_a_replay_shows_the_findings_as_they_were_and_reports_other_ones(site):
    site.job()
    site.run(stating("db"))
    site.run(stating("db"))

    def replayed(*findings):
        site.model.script = stating(*findings)
        newest = replay(site, "--last", "1")["runs"][0]
        return newest["result"], [(*each.values(),) for each in newest["findings"]]

    assert replayed(found("DB", summary="Reworded.")) == ("same", [])
    assert '"subject": "db"' in site.model.requests[-1].prompt
    assert replayed(found("db", "info")) == ("differs", [("db", "warning", "info")])
    assert replayed() == ("changed", [("db", "warning", None)])


def test_a_dry_run_is_shown_the_open_findings_of_its_scope_and_stores_none(site):
    site.job(lock="{{ input.of }}")
    for of in ("db", "api"):
        site.run(stating(of), input={"of": of})
    site.model.script = stating("other")

    tried = site.json("run", "job", "--dry-run", "--input", '{"of": "db"}')

    assert '[{"subject": "db", "severity": "warning"}]' in str(tried["prompts"][0][1]["content"])
    assert [each["subject"] for each in tried["findings"]] == ["other"]
    assert states(site) == {"db": "open", "api": "open"}
