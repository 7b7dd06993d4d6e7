"""A job's steps as a graph: order, branches, conditions, failures and going back."""

from types import SimpleNamespace

import pytest

from matins.maintenance.triggers import admit_chained
from matins.testing import HttpError, call, finish
from tests.support.flows import children, look, stages, texts, write

TASKS = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}


def test_independent_steps_are_children_and_their_outputs_join(site, room):
    site.job(
        steps=[
            look("a"),
            write("b", "{{ steps.a.saw }}"),
            write("c", needs="a"),
            write("never", needs=[], **{"if": "input.go"}),
            write(
                "d",
                "{{ [steps.b.number, steps.c.number] | sum }} {{ steps.never }}",
                needs=["b", "c", "never"],
            ),
        ]
    )

    run = site.run([], input={"go": False})
    site.deliver()

    assert (run.verdict, run.output) == ("acted", {"number": 3})
    assert texts(site) == ["a", "c", "3 None"]
    assert [child["verdict"] for child in children(site, run)] == ["acted", "acted"]
    assert [r.id for r in site.runs()] == room.said("run") == [run.id]
    assert dict(stages(site, run))["never"] == "skipped"
    assert "b, skill: done" in site.command("matins", "show", run.id).stdout


def test_a_false_rule_blocks_the_run_before_any_model_is_called(site):
    rule = {"id": "check", "rule": "input.n > 0", "message": "Got {{ input.n }}."}
    site.job(steps=[rule, {"id": "plan", "ask": "Plan."}])

    run = site.run([], input={"n": 0})

    assert (run.verdict, run.reason, run.headline) == ("blocked", "rule", "check: Got 0.")
    assert site.model.requests == []


def test_an_ask_has_no_tools_and_is_told_what_is_wrong_with_its_answer(site):
    site.job(steps=[{"id": "plan", "ask": {"prompt": "Count.", "schema": TASKS}}])

    run = site.run(['{"n": "many"}', "```json\n{'n': 3,}\n```"])

    assert (run.verdict, run.output) == ("no-op", {"n": 3})
    assert "tools" not in site.model.requests[0].body
    assert "'many' is not of type 'integer'" in site.model.requests[1].messages[-1]["content"]
    assert site.run(["no"] * 4).reason == "bad_output"
    assert site.run(["MISSING: the number"]).reason == "agent"


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({}, {"ORDER", "CARD", "first", "second", "NOTE"}),
        ({"sees": ["input.order", "steps.second"]}, {"ORDER", "second"}),
        ({"sees": []}, set()),
        ({"for_each": "[input.order]"}, {"ORDER", "NOTE"}),
    ],
)
@pytest.mark.parametrize("kind", [{"ask": "Go."}, {"agent": {"goal": "Go."}}])
def test_a_model_gets_only_what_its_step_sees(site, kind, fields, shown):
    steps = [look("first"), look("second"), look("aside", needs=[])]
    steps.append({"id": "think", "needs": "second"} | kind | fields)
    site.job(steps=steps, memory={"initial": {"note": "NOTE"}})

    site.run(["Fine." if "ask" in kind else finish("no-op")], input={"order": "ORDER", "c": "CARD"})

    (request,) = site.model.requests
    words = ("ORDER", "CARD", "first", "second", "aside", "NOTE")
    assert {word for word in words if f'"{word}"' in request.prompt} == shown


def test_an_agents_claim_rests_on_its_own_step_and_skills(site):
    agent = {"goal": "Go.", "skills": ["look"], "requires": ["look"]}
    site.job(steps=[look("a"), write("b"), {"id": "think", "agent": agent}])

    assert site.run([finish("no-op")]).reason == "missing_evidence"
    assert site.run([call("look"), finish("acted"), finish("acted")]).reason == "unsupported_claim"
    assert site.model.requests[0].tools == ["look", "finish"]


def test_a_failure_that_is_carried_past_is_null_and_is_never_quiet(site, room):
    site.world.faults["a"] = ["refuse"] * 2
    site.world.faults["b"] = ["refuse"]
    site.job(steps=[look("a", on_fail="continue"), look("b")], limits={"attempts": 2})

    run = site.run([])
    site.deliver()

    assert (run.verdict, stages(site, run)) == ("no-op", [("a", "failed"), ("b", "done")])
    assert room.said("headline") == ["Nothing was changed. It went on past failures in a."]
    assert "refused at a" in run.details


def test_a_step_has_its_own_retries_and_a_lost_worker_uses_none(site):
    site.job(steps=[look("a", retries=1)], limits={"attempts": 2})
    site.world.faults["a"] = ["refuse"] * 9
    run = site.claim(site.fire())

    site.claim(SimpleNamespace(**children(site, run)[0]), during="look")
    run = site.work(run)

    assert (run.state, run.reason, site.world.visits["a"]) == ("failed", "skill_error", 3)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (look("a", timeout="300ms"), "time_limit"),
        (write("a", limits={"writes": 0}), "write_limit"),
        ({"id": "a", "ask": "Go.", "limits": {"tokens": 10}}, "token_limit"),
        (
            {"id": "a", "agent": {"goal": "Go.", "skills": ["look"]}, "limits": {"turns": 1}},
            "turn_limit",
        ),
    ],
)
def test_a_steps_own_limit_fails_only_that_step(site, step, reason):
    site.world.faults["a"] = ["hang"]
    site.job(steps=[step | {"on_fail": "continue"}, write("after")])

    run = site.run([call("look")])

    assert (run.verdict, texts(site)) == ("acted", ["after"])
    assert site.json("show", run.id)["stages"][0]["reason"] == reason


@pytest.mark.parametrize(
    "spread", [{}, {"retries": 0}, {"for_each": {"items": "[1]", "on_error": "continue"}}]
)
def test_no_on_fail_gets_past_the_runs_own_limit(site, spread):
    site.job(steps=[write("a", on_fail="continue", **spread), look("b")], limits={"writes": 0})

    assert site.run([]).reason == "write_limit"
    assert site.world.visits["b"] == 0


def test_no_on_fail_gets_past_a_write_that_may_have_happened(site, room):
    site.world.faults["after effect"] = ["hang"]
    step = write("a", skill="resend", timeout="1s", on_fail={"back_to": "a", "then": "continue"})
    site.job(steps=[step, look("b")])
    site.worker.library.catalogue()

    run = site.run([])
    site.deliver()

    assert (run.reason, texts(site), site.world.visits["b"]) == ("time_limit", ["a"], 0)
    assert ("unknown_write", run.id) in room.said("event", "run")
    assert site.json("resolve", run.id, "--happened")["unknown_write"] is None


def test_going_back_gives_feedback_and_fresh_write_keys_a_bounded_number_of_times(site):
    site.job(
        steps=[
            write("once"),
            {"id": "plan", "ask": "Plan."},
            write("ship", "the same", skill="resend"),
            write("beside", needs="plan"),
            {
                "id": "test",
                "needs": "ship",
                "rule": "steps.plan == 'good'",
                "message": "It was {{ steps.plan }}.",
                "on_fail": {"back_to": "plan", "times": 2},
            },
        ],
        limits={"writes": 20},
    )

    run = site.run(lambda request: "good" if "It was bad." in request.prompt else "bad")

    assert run.verdict == "acted"
    assert sorted(texts(site)) == ["beside", "beside", "once", "the same", "the same"]

    site.model.requests.clear()
    run = site.run(["bad"])
    assert (run.reason, len(site.model.requests)) == ("rule", 3)
    site.json("retry", run.id)
    assert (site.work(run).reason, len(site.model.requests)) == ("rule", 5)


def test_the_same_write_straight_after_going_back_is_no_duplicate(site):
    test = {"id": "test", "rule": "steps.ship.number == 2", "on_fail": {"back_to": "ship"}}
    site.job(steps=[write("ship", skill="resend"), test])

    assert (site.run([]).verdict, texts(site)) == ("acted", ["ship", "ship"])


def test_a_failed_branch_lets_the_other_finish_and_a_retry_redoes_only_itself(site):
    site.job(steps=[{"id": "a", "ask": "Go."}, write("b", needs=[]), write("c", needs=["a", "b"])])

    run = site.run([HttpError(401)])
    assert (run.state, run.reason, texts(site)) == ("failed", "model_refused", ["b"])
    site.model.script = ["Fine."]
    site.json("retry", run.id)

    assert (site.work(run).verdict, texts(site)) == ("acted", ["b", "c"])
    assert site.get(run).tokens == children(site, run)[0]["tokens"] > 0


def test_starting_afresh_does_every_step_again(site):
    site.job(
        steps=[write("a"), write("b", needs=[]), {"id": "c", "needs": ["a", "b"], "rule": False}]
    )
    run = site.run([])

    site.json("retry", run.id, "--afresh")

    assert (site.work(run).reason, sorted(texts(site))) == ("rule", ["a", "a", "b", "b"])


@pytest.mark.parametrize(
    ("step", "verdict"),
    [({"id": "a", "rule": False}, "blocked"), (write("a", "{{ input.no }}"), "failed")],
)
def test_a_step_that_goes_wrong_fires_its_followers(site, step, verdict):
    site.job(steps=[step])
    site.job("next", triggers=[{"job": {"name": "job", "step": "a", "verdict": verdict}}])

    site.run([])
    admit_chained(site.app)

    assert [run.event["type"] for run in site.runs("next")] == [verdict]


BOARD = """
from matins import Context, skill
from probes import post, reach

@skill.write(idempotent=True)
def progress(ctx: Context, ticket: int, step, state, summary: str | None, duration: float | None):
    reach("progress")
    text = [ticket, step, state, summary, duration is not None]
    post("/effect", key=ctx.idempotency_key, text=text, honour_key=True)
"""


def test_progress_is_written_back_in_order_and_survives_the_board_being_down(site):
    site.write("skills/board.py", BOARD)
    site.job(
        steps=[look("a"), look("b", **{"if": False}), {"id": "c", "approval": "Go?"}],
        write_back={"skill": "progress", "with": {"ticket": "{{ input.ticket }}"}},
    )
    site.world.faults["progress"] = [None, "raise"]
    run = site.run([], input={"ticket": 7})
    site.json("cancel", run.id)

    site.deliver()
    assert len(texts(site)) == 1
    site.db.execute("UPDATE outbox SET due_at = now()")
    site.deliver()

    assert texts(site) == [
        [7, "a", "running", None, False],
        [7, "a", "done", "look succeeded.", True],
        [7, "b", "skipped", "Its `if` was false.", True],
        [7, "c", "running", None, False],
        [7, "c", "waiting", "Go?", False],
        [7, "c", "stopped", None, True],
    ]


def test_check_names_what_is_wrong_with_a_graph(site):
    site.write(
        "jobs/job.yaml",
        """\
        owner: me
        steps:
          - {id: a, needs: [b], rule: "true"}
          - {id: b, rule: "true"}
          - {id: c, needs: [nope], rule: "true"}
          - {id: d, needs: [], skill: look, with: {at: "{{ steps.c.saw }}"}}
          - {id: e, if: "steps['f']", ask: "{{ item }}"}
          - {id: f, rule: steps.dd, on_fail: {back_to: c}}
          - {id: g, approval: {message: Go?, to: opps}}
          - {id: h, external: {skill: look, poll: {skill: ask, until: result}}}
          - {id: i, agent: {goal: {file: prompts/no.md}}}
        write_back: ask
        memory: {save: {n: "{{ steps.zz }}"}}
        """,
    )

    errors = site.command("matins", "check", check=False).stderr

    for line, words in [
        (3, "these steps wait for each other: a -> b -> a"),
        (5, "there is no step 'nope'"),
        (6, "c cannot have run yet when d does; add it to `needs`"),
        (7, "f cannot have run yet"),
        (7, "there is no `item` here"),
        (8, "`back_to` takes this step or one before it"),
        (8, "there is no step 'dd'; did you mean 'd'?"),
        (9, "matins.yaml has no channel 'opps'"),
        (10, "look starts something, so it must be a @skill.write"),
        (10, "ask is called again and again"),
        (11, "steps.agent.goal: there is no file prompts/no.md"),
        (12, "ask may be called twice"),
        (13, "there is no step 'zz'"),
    ]:
        assert f"jobs/job.yaml:{line}: {words}" in errors
    assert len(errors.splitlines()) == 13


def child_of(site, run, step):
    found = [s for s in site.json("show", run.id)["stages"] if s["step"] == step]
    return SimpleNamespace(**found[-1]["children"][0])


def test_a_write_is_no_duplicate_if_a_child_wrote_in_between(site):
    site.job(steps=[write("a", "on"), write("b", "off", timeout="1m"), write("c", "on")])

    site.run([])

    assert texts(site) == ["on", "off", "on"]


def test_a_step_that_was_wound_down_for_nothing_goes_on(site):
    roots = [{"id": id, "rule": True, "needs": []} for id in ("a", "b")]
    shards = look("shards", needs="a", for_each={"items": "range(3)", "concurrency": 1})
    near = look("near", needs="b", retries=0, on_fail={"back_to": "b"})
    far = look("far", needs=["a", "b"], retries=0, on_fail={"back_to": "a"})
    site.job(steps=[*roots, shards, near, far])
    site.world.faults |= {"near": ["refuse"], "far": ["refuse"]}
    run = site.claim(site.fire())
    for step in ("shards", "near"):  # Both are under way when `far` fails.
        site.db.execute(
            "UPDATE runs SET attempt_open = true WHERE id = :id", id=child_of(site, run, step).id
        )

    for step in ("far", "near"):
        site.claim(child_of(site, run, step))
        site.claim(run)

    assert (site.work(run).verdict, site.world.visits["shards"]) == ("no-op", 3)


def test_a_retry_does_not_skip_a_rework_that_never_happened(site):
    review = look("review", retries=0, on_fail={"back_to": "review", "then": "continue"})
    site.job(steps=[review, look("other", needs=[], retries=0)])
    site.world.faults |= {"review": ["refuse"], "other": ["refuse"]}
    run = site.run([])

    site.json("retry", run.id)

    assert site.work(run).headline == "Nothing needed changing."
    assert site.world.visits["review"] == 2


def test_a_retry_gives_an_ask_fresh_tries(site):
    site.job(steps=[{"id": "plan", "ask": {"prompt": "Count.", "schema": TASKS}}])
    run = site.run([*["no"] * 4, '{"n": 1}'])
    assert run.reason == "bad_output"

    site.json("retry", run.id)

    assert site.work(run).output == {"n": 1}


def test_a_notice_stands_in_for_a_verdict_that_has_nothing_to_add(site, room):
    for steps in (
        [{"id": "say", "notify": "Hi."}, look("a")],
        [look("a"), {"id": "say", "notify": "Bye."}],
    ):
        site.job(steps=steps, notify={"when": "always"})
        site.run([])
    site.deliver()

    assert room.said("headline") == ["Hi.", "Bye."]
