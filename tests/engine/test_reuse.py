"""`reuse`: no model call while nothing changes, and one as soon as anything does."""

import json

import pytest

from matins.db.execution.steps import NewStep
from matins.operations.memory import set_memory
from matins.testing import HttpError, call, finish
from matins_worker.reuse.conditions import obstacle
from tests.support.findings import found, id_of, states, told

SKILLS = """
import json, time
from pathlib import Path
from matins import Context, File, SkillError, skill

@skill.read
def status(of: str = "all"):
    "Say which services are down."
    if (down := json.loads(Path("down.json").read_text())) is None:
        raise SkillError("No answer.")
    return {"down": down, "probe": [{"checked_at": time.time()}]}

@skill.read
def is_down(name: str):
    "Say whether one service is down."
    return name in json.loads(Path("down.json").read_text())

@skill.read
def inbox(ctx: Context):
    "List the new mail."
    return ctx.only_new(json.loads(Path("down.json").read_text()))
"""
REUSE = {"for": "6h", "ignore": ["checked_at"]}
AGENT = {"goal": "Watch.", "skills": ["status", "keyed", "ask", "already_so"], "reuse": REUSE}


def watcher(request):
    if not request.turn:
        return call("status")
    down = request.results("status")[0].get("down", [])
    return finish("no-op", f"{len(down)} down.", findings=[*map(found, down)])


def down(site, names):
    site.write("down.json", json.dumps(names))


@pytest.fixture(autouse=True)
def _monitor(site):
    site.write("skills/monitor.py", SKILLS)
    down(site, [])
    site.job(agent=AGENT)


def why(site, run):
    assert (run.reused, run.tokens > 0) == (None, True)
    return site.events(run, "not_reused")[0].note


def test_the_model_is_asked_only_when_a_result_changes(site, room):
    said = []
    for names in ([], [], [], ["db"], ["db"], [], []):
        down(site, names)
        said += told(site, room, watcher)

    runs = site.runs()
    assert said == ["", "", "", "+db", "", "-db", ""]
    asked = [0, 0, 0, 3, 3, 5, 5]
    assert [r.reused or r.id for r in runs] == [runs[n].id for n in asked]
    assert len(site.model.requests) == 6
    shown = site.json("show", runs[4].id)
    assert (shown["reused"], shown["headline"], shown["tokens"]) == (runs[3].id, "1 down.", 0)
    assert [each["subject"] for each in shown["findings"]] == ["db"]
    assert why(site, runs[3]) == "The model is asked, because the result of status has changed."


def test_it_is_asked_again_once_that_run_is_too_old(site, clock):
    site.run(watcher)
    clock.advance("5h")
    assert site.run(watcher).reused

    clock.advance("61m")

    assert "is older than 6h" in why(site, site.run(watcher))


def edit_skill(site):
    site.write("skills/monitor.py", SKILLS.replace("Say which", "Tell which"))


@pytest.mark.parametrize(
    ("change", "firing", "reason"),
    [
        (lambda site: site.job(agent=AGENT, priority=1), {}, "the version changed"),
        (edit_skill, {}, "the skills changed"),
        (lambda site: None, {"input": {"checked_at": 1}}, "the input changed"),
        (lambda site: set_memory(site.app, "job", {"a": 1}, by="ann"), {}, "the memory changed"),
        (lambda site: down(site, None), {}, "status has failed"),
    ],
)
def test_what_it_rests_on_must_be_the_same(site, change, firing, reason):
    site.run(watcher)

    change(site)

    assert reason in why(site, site.run(watcher, **firing))


@pytest.mark.parametrize(
    ("part", "reason"),
    [({"context": "{{ key }}"}, "prompt"), ({"pin": {"status": {"of": "x{{ key[0] }}"}}}, "pins")],
)
def test_so_must_the_prompt_and_the_pins(site, part, reason):
    site.job(agent=AGENT | part)
    site.run(watcher, key="a")

    assert f"the {reason} changed" in why(site, site.run(watcher, key="b"))


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ([finish("no-op")], "made no read"),
        ([call("status"), call("ask"), finish("acted")], "called ask, which is a write"),
        ([call("status"), call("already_so"), finish("no-op")], "called already_so"),
        ([call("status", of="2027-03-01"), finish("no-op")], "a date or a time"),
        ([call("status", on=1), call("status"), finish("no-op")], "had a read of status fail"),
        ([call("status"), finish("blocked")], "has not succeeded"),
        ([call("status"), HttpError(400)], "has not succeeded"),
    ],
)
def test_the_last_run_that_asked_must_be_fit_for_it(site, script, reason):
    site.run(watcher)
    down(site, ["db"])
    site.run(script)
    down(site, [])

    assert reason in why(site, site.run(watcher))


@pytest.mark.parametrize(
    ("argument", "is_time"),
    [
        *((text, True) for text in ("2027-03-01T02:00", "at > '1/3/2027'", "20270301", "14:05")),
        *((text, True) for text in (1_803_900_000, 1_803_900_000_123, "Mar 1", "2027年3月1日")),
        *(
            (text, False)
            for text in ("10.0.20.15:8080", "db-2019", "now-5m", 500, "v1.2.3", "market 5")
        ),
    ],
)
def test_what_counts_as_a_date_or_a_time(argument, is_time):
    read = NewStep(kind="read", name="a", arguments={"of": argument})

    assert ("a date or a time" in obstacle([read], {})) == is_time


def test_a_key_that_it_found_written_must_still_hold(site, room, clock):
    site.job(agent=AGENT | {"reuse": REUSE | {"for": "2d"}})
    script = [call("status"), call("keyed", topic="db"), finish("acted")]

    assert told(site, room, script, script, script) == ["verdict", "", ""]
    assert site.runs()[2].reused == site.runs()[1].id
    clock.advance("25h")

    assert "the key topic:db no longer holds" in why(site, site.run(script))
    assert len(site.world.effects) == 2


def test_the_repeated_reads_are_no_evidence_for_the_model(site):
    site.job(agent=AGENT | {"requires": ["status"]})
    site.run(watcher)
    down(site, ["db"])

    assert site.run([finish("no-op")]).reason == "missing_evidence"


def test_each_scope_reuses_its_own_run(site):
    site.job(agent=AGENT, lock="{{ input.of }}")

    a, b, again_a, again_b = (site.run(watcher, input={"of": of}) for of in "abab")

    assert (again_a.reused, again_b.reused) == (a.id, b.id)


def test_it_does_not_put_off_a_resolution_or_hide_a_finding_that_was_closed(site, room):
    site.job(agent=AGENT, notify={"resolve_after": 2})
    down(site, ["db"])
    told(site, room, watcher)
    site.json("ack", id_of(site, "db"), "--resolve")

    assert (site.run(watcher).tokens, states(site)) == (0, {"db": "open"})
    down(site, [])
    assert [bool(site.run(watcher).reused) for _ in range(3)] == [False, False, True]
    assert states(site) == {"db": "resolved"}


def test_a_crash_among_the_reads_changes_nothing(site):
    first = site.run(watcher)

    run = site.work(site.claim(site.fire(), after="status"))

    assert (run.reused, len(site.steps(run))) == (first.id, 1)


def test_items_that_only_the_repeated_read_saw_stay_new(site):
    site.job(agent={"goal": "Read.", "skills": ["inbox", "status"], "reuse": "1h"})
    reads = [call("inbox"), finish("no-op")]
    site.run(reads)
    down(site, ["mail"])
    site.run([call("status"), finish("no-op")])

    site.run(reads)

    assert site.model.requests[-1].results() == [["mail"]]


def test_a_step_of_a_workflow_is_reused_and_the_others_go_on(site):
    site.job(steps=[{"id": "a", "agent": AGENT}, {"id": "b", "skill": "ask"}])

    first, second = site.run(watcher), site.run(watcher)

    assert (second.reused, second.tokens, len(site.world.effects)) == (first.id, 0, 2)


def test_an_item_that_recovers_is_resolved_while_another_is_reused(site):
    agent = {"goal": "<{{ item }}>", "skills": ["is_down"], "reuse": "6h"}
    site.job(steps=[{"id": "a", "for_each": "['x', 'y']", "agent": agent}])

    def script(request):
        item = request.prompt.partition("<")[2][0]
        if not request.turn:
            return call("is_down", name=item)
        return finish("no-op", findings=[found(item)] * request.results()[0])

    for names in (["x", "y"], ["y"]):
        down(site, names)
        site.run(script)

    assert (states(site), len(site.model.requests)) == ({"x": "resolved", "y": "open"}, 6)


def test_a_replay_asks_the_model_even_of_a_reused_run(site):
    site.run(watcher), site.run(watcher)

    report = site.json("replay", "job")

    assert [(each["result"], each["new"]["tokens"] > 0) for each in report["runs"]] == [
        ("same", True)
    ] * 2


@pytest.mark.parametrize(
    ("part", "warning"),
    [
        ({"skills": ["ask"]}, "has no read skill"),
        ({"context": "{{ window }}"}, "uses `window`"),
        ({"requires": ["ask"]}, "requires ask, a write with no key"),
    ],
)
def test_check_warns_of_a_job_that_can_never_be_reused(site, part, warning):
    assert "reused" not in site.command("matins", "check").stderr
    site.job(agent=AGENT | part)

    assert warning in site.command("matins", "check").stderr


def test_doctor_names_the_jobs_that_would_gain(site):
    for name in ("steady", "busy"):
        site.job(name, agent={"skills": ["status"]})
    for n in range(6):
        site.run([call("status"), finish("no-op")], "steady")
        site.run([call("status"), finish("no-op")], "busy", input={"n": n})

    results = json.loads(site.command("matins", "doctor", "--json", check=False).stdout)

    (advice,) = (each for each in results if "reuse" in each["fix"])
    assert advice["check"] == "job steady"
    assert "`reuse: {for: 6h, ignore: [checked_at]}`" in advice["fix"]
