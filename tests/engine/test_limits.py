import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from matins.db.execution.past_spend import PastSpend
from matins.maintenance import recovery
from matins.testing import HttpError, call, finish
from matins_worker.check import check_workspace
from tests.support.scripts import using

NOTHING = finish("no-op")
PRICED = {"default": {"name": "m", "price": {"input": 1000, "output": 2000}}}
ONLY_LOOK = {"skills": ["look"]}


def forever(request):
    """1,000 tokens a turn, or fewer if the reply is capped, as a real provider would have it."""
    output = min(400, request.body["max_tokens"])
    return using(call("look", at=str(request.turn)), 600, output)


def spent(site):
    return site.db.value("SELECT coalesce(sum(tokens), 0) FROM spend")


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({"tokens": 3500}, "token_limit"),
        ({"cost": 4.9}, "cost_limit"),
        ({"daily_tokens": 3500}, "daily_limit"),
        ({"daily_cost": 4.9}, "daily_limit"),
    ],
)
def test_a_run_is_blocked_before_the_call_that_could_pass_a_limit(site, limits, reason):
    site.config(models=PRICED)
    site.job(agent=ONLY_LOOK, limits=limits)

    run = site.run(forever)

    assert (run.verdict, run.reason, run.tokens, spent(site)) == ("blocked", reason, 3000, 3000)
    assert run.cost == pytest.approx(4.2)


def test_the_reply_is_capped_to_what_is_left_and_half_a_call_is_never_made(site):
    site.job(agent={"skills": ["ask"]}, limits={"tokens": 2000})

    def verbose(request):
        prompt_tokens = len(json.dumps(request.body)) // 4
        return using(call("ask"), prompt_tokens, request.body["max_tokens"], finish_reason="length")

    run = site.run(verbose)

    assert (run.verdict, run.reason, site.world.effects) == ("blocked", "token_limit", [])
    assert 1500 < run.tokens <= 2000
    assert "truncated" in site.steps(run)[0].error


@pytest.mark.parametrize("reply", [call("ask"), NOTHING])
def test_a_reply_that_passes_the_limit_is_not_acted_on(site, reply):
    site.job(limits={"tokens": 5000})

    run = site.run([using(reply, 9000, 10)])

    assert (run.reason, run.tokens, site.world.effects) == ("token_limit", 9010, [])


def test_usage_that_is_absent_is_estimated_labelled_and_enforced(site):
    site.job(agent=ONLY_LOOK, limits={"tokens": 3000})

    run = site.run(lambda request: using(call("look", at=str(request.turn)), 0, 0))

    assert (run.reason, 0 < run.tokens <= 3000) == ("token_limit", True)
    assert all(step.estimated for step in site.steps(run) if step.kind == "model")


@pytest.mark.parametrize("scope", ["job", "workspace"])
def test_a_daily_limit_holds_when_runs_race(site, scope):
    daily = {"daily_tokens": 10_500}
    site.config(limits=daily if scope == "workspace" else {})
    names = ["a"] if scope == "job" else ["a", "b", "c"]
    for name in names:
        site.job(name, agent=ONLY_LOOK, lock="{{ key }}", limits=daily if scope == "job" else {})
    site.model.script = lambda r: using(NOTHING, 600, min(400, r.body["max_tokens"]))
    fired = [site.fire(names[n % len(names)]) for n in range(24)]

    def work(run):
        while site.claim(run).state == "queued":
            site.db.execute("UPDATE runs SET ready_at = now() WHERE id = :id", id=run.id)
        return site.get(run)

    assert site.worker
    with ThreadPoolExecutor(12) as threads:
        done = list(threads.map(work, fired))

    assert sorted(run.reason or "" for run in done) == [""] * 10 + ["daily_limit"] * 14
    assert spent(site) == 1000 * len(site.model.requests) == 10_000


def test_the_workspaces_earlier_minutes_count_and_a_stale_sum_of_them_blocks_nothing(site):
    site.config(limits={"daily_tokens": 20_000})
    site.job(agent=ONLY_LOOK)
    site.db.execute("INSERT INTO spend VALUES ('other', now() - interval '1h', 20000, 0)")
    assert site.run([NOTHING]).reason == "daily_limit"

    site.db.execute("UPDATE spend SET minute = minute - interval '1d'")

    assert site.run([NOTHING]).verdict == "no-op"


def test_the_day_is_a_rolling_one_and_an_event_waits_for_it(site, room):
    site.job(agent=ONLY_LOOK, limits={"daily_tokens": 1500})
    script = [using(NOTHING, 600, 400)]
    assert site.run(script).verdict == "no-op"
    site.db.execute("UPDATE spend SET minute = minute - interval '23 hours 50 minutes'")
    site.app.past_spend = PastSpend()  # So many hours later, it would have counted afresh.

    by_hand, event, _ = (site.run(script, trigger=kind) for kind in ("manual", "event", "event"))

    assert (by_hand.verdict, by_hand.reason) == ("blocked", "daily_limit")
    assert (event.state, event.reason, event.attempts) == ("waiting", "daily_limit", 1)
    site.deliver()
    assert room.said("event", "reason") == [("verdict", "daily_limit"), ("message", "daily_limit")]
    site.db.execute("UPDATE spend SET minute = minute - interval '12 minutes'")
    site.pass_time(event)
    recovery.resume_waiting(site.app)
    assert site.work(event).verdict == "no-op"


def test_a_refused_call_is_free_and_a_lost_one_counts(site):
    site.config(models={"default": {"name": "m", "timeout": "200ms"}})
    site.job(limits={"attempts": 1})

    site.run([HttpError(503)])
    assert spent(site) == 0

    site.world.hold("model", count=3)  # Every try.
    assert site.run(lambda request: site.world.reach("model") or NOTHING).state == "failed"
    assert spent(site) > 500
    assert site.db.value("SELECT sum(held_tokens) FROM runs") == 0


def test_a_cost_limit_with_no_price_is_never_silently_ignored(site, monkeypatch):
    monkeypatch.setenv("MATINS_MODEL", "home-made")
    site.job(limits={"cost": 1, "attempts": 1})

    run = site.run([NOTHING])

    assert (run.state, site.model.requests) == ("failed", [])
    assert "needs the model's `price`" in run.headline
    assert "a cost limit needs a `price`" in str(*check_workspace(site.settings).problems)


def test_a_provider_that_refuses_max_tokens_gets_the_newer_name(site):
    site.job()
    refusal = HttpError(400, "Unsupported parameter. Use 'max_completion_tokens' instead.")

    def script(request):
        return refusal if "max_tokens" in request.body else NOTHING

    assert [site.run(script).verdict for _ in range(2)] == ["no-op"] * 2
    assert [r.body.get("max_completion_tokens") for r in site.model.requests] == [None, 8192, 8192]


def test_the_write_limit_counts_fresh_writes_only(site):
    site.job(limits={"writes": 2})
    site.run([call("keyed", topic="old"), finish("acted")])
    calls = [call("already_so"), call("ask", text="1"), call("ask", text="2")]

    run = site.run([calls, call("keyed", topic="old"), call("keyed", topic="new"), finish("acted")])

    assert (run.verdict, run.reason, len(site.world.effects)) == ("blocked", "write_limit", 3)
    assert site.steps(run)[-2].status == "duplicate"
    assert "pending" not in [write.state for write in site.writes(run)]


@pytest.mark.parametrize("cycle", [["a"], ["a", "b"]])
def test_the_same_call_with_the_same_result_is_stopped_early(site, cycle):
    site.job()

    run = site.run(lambda request: call("look", at=cycle[request.turn % len(cycle)]))

    assert (run.verdict, run.reason) == ("blocked", "turn_limit")
    assert "Stopped early" in run.headline
    assert len(site.model.requests) == 3 * len(cycle) + 1


def test_looking_again_after_each_write_is_no_loop(site):
    site.job()
    turns = [[call("ask", text=str(n)), call("look")] for n in range(6)]

    assert site.run([*turns, finish("acted")]).verdict == "acted"


def test_a_pinned_argument_is_neither_seen_nor_chosen_by_the_model(site):
    pin = {"keyed": {"topic": "{{ input.to }}"}, "look": {"at": "issue-{{ input.n + 1 }}"}}
    site.job(agent={"skills": ["keyed", "look"], "pin": pin})

    run = site.run(
        [call("keyed", topic="everyone", text="hi"), finish("acted")],
        input={"to": "oncall-7", "n": 1},
    )

    (write,) = site.writes(run)
    assert (write.arguments, write.key) == ({"topic": "oncall-7", "text": "hi"}, "topic:oncall-7")
    assert "oncall-7" not in str([request.body for request in site.model.requests])
    schema = site.model.requests[0].body["tools"][0]["function"]["parameters"]
    assert (list(schema["properties"]), schema["required"]) == (["text"], [])


def test_check_catches_a_pin_or_a_channel_that_does_not_exist(site):
    pin = {"look": {"att": "x"}, "ask": {"text": "x"}}
    site.job(agent={"skills": ["look"], "pin": pin}, notify={"to": ["ops"]})
    site.job("plain", steps=[{"id": "a", "skill": "keyed"}])

    found = check_workspace(site.settings)

    assert sorted(problem.message for problem in found.problems) == [
        "`pin` takes names of the job's own `skills`, and 'ask' is not one",
        "keyed needs 'topic' in `with`",
        "look has no parameter 'att'; did you mean 'at'?",
        "matins.yaml has no channel 'ops'; there are none",
    ]
    assert [text for text in found.warnings if "too thin" not in text] == [
        "jobs/plain.yaml has no channel, so nobody will hear if it fails: set `notify.to`"
    ]


def test_unusable_replies_count_against_the_run_by_their_own_usage(site):
    site.job(limits={"tokens": 5000})

    run = site.run([{"choices": [], "usage": {"total_tokens": 2400}}])

    assert (run.reason, len(site.model.requests), spent(site)) == ("token_limit", 2, 4800)
