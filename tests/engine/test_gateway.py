"""Fallbacks, throttles, breakers, the context window and structured output."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from matins.coordination.circuit_breaker import CircuitBreakers
from matins.definitions.config import Breaker, load_config
from matins.errors import InvalidWorkspace
from matins.testing import HttpError, ScriptedModel, call, finish
from matins.testing.model import Call
from tests.support.room import Room
from tests.support.scripts import using
from tests.support.waiting import wait_for

NOTHING = finish("no-op")
# Asked to wait, the gateway does not try again in place, which keeps these tests quick.
DOWN = HttpError(503, retry_after="10")


@pytest.fixture
def spare(site):
    with ScriptedModel([NOTHING]) as spare:
        models = {"default": {"name": "main", "fallback": "spare"}}
        site.config(
            models=models
            | {"spare": {"name": "spare", "base_url": spare.url, "fallback": "default"}}
        )
        site.job()
        yield spare


def answered_by(site, run):
    return [step.name for step in site.steps(run) if step.kind == "model"]


@pytest.mark.parametrize(
    ("fault", "tries"),
    [(HttpError(503), 3), (DOWN, 1), (HttpError(429, code="insufficient_quota"), 1)],
)
def test_the_fallback_answers_and_the_step_says_so(site, spare, fault, tries):
    run = site.run([fault])

    assert (run.verdict, run.attempts, answered_by(site, run)) == ("no-op", 1, ["spare"])
    assert len(site.model.requests) == tries


def test_extra_fields_go_back_only_to_the_model_that_sent_them(site, spare):
    thought = {
        "id": "1",
        "function": {"name": "look", "arguments": "{"},
        "extra_content": {"sig": 1},
    }
    first = {"choices": [{"message": {"tool_calls": [thought], "reasoning_content": "Hmm."}}]}
    spare.script = [None, NOTHING]

    site.run([first, HttpError(401)])

    own, other = (model.requests[-1].messages[2] for model in (site.model, spare))
    assert (own["reasoning_content"], own["tool_calls"][0]["extra_content"]) == ("Hmm.", {"sig": 1})
    readable = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    assert other == {"role": "assistant", "content": "", "tool_calls": [readable]}


def test_when_every_model_refuses_the_run_fails_with_each_cause(site, spare):
    spare.script = [HttpError(401, "Bad key.")]

    run = site.run([HttpError(429, "No credit.", code="insufficient_quota")])

    assert (run.reason, run.attempts) == ("model_refused", 1)
    assert run.headline == (
        "main answered HTTP 429: No credit. Then spare answered HTTP 401: Bad key. "
        f"Check the API key for {spare.url}."
    )


def test_an_unknown_fallback_is_an_error(site):
    site.config(models={"default": {"name": "m", "fallback": "smal"}, "small": {"name": "s"}})

    with pytest.raises(InvalidWorkspace, match="no model 'smal'; did you mean 'small'"):
        load_config(site.settings)


def test_a_short_wait_is_sat_out_and_a_long_one_frees_the_worker(site):
    site.job()
    faults = [HttpError(429, retry_after="120"), HttpError(429, retry_after="0.3")]
    site.model.script = lambda request: faults.pop() if faults else NOTHING

    run = site.claim(site.fire())

    assert (run.state, len(site.model.requests)) == ("queued", 2)
    assert site.db.value("SELECT ready_at - now() FROM runs") > timedelta(seconds=60)


def test_requests_a_minute_are_limited_without_using_an_attempt(site):
    site.config(models={"default": {"name": "m", "requests_per_minute": 2}})
    site.job(lock="{{ key }}")
    site.model.script = [NOTHING]

    *done, last = (site.claim(site.fire()) for _ in range(3))

    assert ([run.verdict for run in done], len(site.model.requests)) == (["no-op"] * 2, 2)
    assert (last.headline, site.claim(site.pass_time(last)).attempts) == (
        "Waiting for the rate limit of m.",
        1,
    )


def test_concurrency_is_limited(site):
    site.config(models={"default": {"name": "m", "concurrency": 2}})
    site.job(lock="{{ key }}")
    gate = site.world.hold("model", count=2)
    site.model.script = lambda request: site.world.reach("model") or NOTHING
    fired, worker = [site.fire() for _ in range(4)], site.worker

    with ThreadPoolExecutor(4) as threads:
        threads.map(worker.perform, [run.id for run in fired])
        gate.wait_until_reached()
        wait_for(
            lambda: sum("the rate limit of m" in (run.headline or "") for run in site.runs()) == 2
        )
        assert len(site.model.requests) == 2
        gate.open()

    assert [(run.verdict, run.attempts) for run in map(site.work, fired)] == [("no-op", 1)] * 4


@pytest.fixture
def breaker(site):
    """Two workers' views of one breaker: results go through the first, and the second looks."""
    rule = Breaker.model_validate({"recovery": "500ms", "window": "1h"})
    first, second = (
        CircuitBreakers(site.worker._locks.client, site.settings.redis_prefix) for _ in "12"
    )

    class View:
        def record(self, results, rule=rule):
            for result in results:
                first.record("it", rule, failed=result == "F")

        def is_open(self):
            return bool(second.closed_in("it", 60))

    return View()


@pytest.mark.parametrize(
    ("results", "opens"),
    [
        ("F", False),
        ("FFFF.FFF", False),
        ("FFFFF", True),
        ("...F...F.F", True),
        ("....F....F.F", False),
    ],
)
def test_a_breaker_opens_at_its_rate_or_on_a_run_of_failures(breaker, results, opens):
    breaker.record(results, Breaker.model_validate({"window": "1h"}))

    assert breaker.is_open() == opens


def test_failures_leave_the_window(breaker):
    brief = Breaker.model_validate({"window": "50ms", "min_calls": 4})
    breaker.record("F.F", brief)
    threading.Event().wait(0.1)  # The window itself.

    breaker.record(".F", brief)

    assert not breaker.is_open()


def test_a_half_open_breaker_lets_one_probe_decide(breaker):
    breaker.record("FFFFF")

    for result in "F.":
        wait_for(lambda: not breaker.is_open(), "the probe's turn")
        assert breaker.is_open()
        breaker.record(result)

    assert [breaker.is_open() for _ in range(3)] == [False] * 3


def test_an_open_breaker_goes_straight_to_the_fallback(site, spare):
    runs = [site.run([DOWN]) for _ in range(7)]

    assert [answered_by(site, run) for run in runs] == [["spare"]] * 7
    assert len(site.model.requests) == 5


@pytest.mark.parametrize("what", ["model default", "skill look"])
def test_an_open_breaker_delays_the_run_and_uses_no_attempt(site, what):
    site.config(breaker={"in_a_row": 2, "recovery": "1h"})
    site.job(limits={"attempts": 1})
    site.world.faults["look"] = ["raise"] * 2 if what.startswith("skill") else []
    broken = [DOWN] if what.startswith("model") else [call("look"), NOTHING]
    site.run(broken), site.run(broken)
    site.model.script = [call("look"), NOTHING]

    run = site.claim(site.pass_time(site.claim(site.fire())))

    assert (run.state, run.headline) == ("queued", f"Waiting for the breaker of the {what}.")
    site.worker._locks.client.delete(
        *site.worker._locks.client.keys(f"{site.settings.redis_prefix}*breaker*")
    )
    run = site.work(run)
    assert (run.verdict, run.attempts) == ("no-op", 1)


BULKY = "from matins import skill\n@skill.read\ndef page(n: int): return f'page {n} ' + 'x' * 9000"


def small_window(error, limit=4000):
    """Reads four pages, on a server that refuses what does not fit."""

    def script(request):
        if len(json.dumps(request.body)) // 3 + request.body["max_tokens"] > limit:
            return error
        seen = [
            json.loads(m["tool_calls"][0]["function"]["arguments"])["n"]
            for m in request.messages
            if m.get("tool_calls")
        ]
        return call("page", n=max(seen, default=0) + 1) if 4 not in seen else NOTHING

    return script


@pytest.mark.parametrize(
    ("known", "error"),
    [
        ({"context_window": 3900}, HttpError(401)),
        ({}, HttpError(400, "This model's maximum context length is 4000 tokens.")),
        ({}, HttpError(400, "Too long.", code="context_length_exceeded")),
    ],
)
def test_the_task_is_pinned_and_old_tool_output_goes_first(site, known, error):
    site.write("skills/bulky.py", BULKY)
    site.config(models={"default": {"name": "m", "max_output_tokens": 500, **known}})
    site.job(agent={"goal": "THE TASK", "skills": ["page"]})

    run = site.run(small_window(error))

    last = site.model.requests[-1]
    *old, newest = last.results()
    assert (run.verdict, run.attempts, "THE TASK" in last.prompt) == ("no-op", 1, True)
    assert old
    assert all("[cut: " in text and len(text) < len(newest) for text in old)
    assert len(site.steps(run)[1].result) > 9000


def test_a_resumed_run_sends_the_same_trimmed_conversation(site):
    site.write("skills/bulky.py", BULKY)
    site.job(agent={"skills": ["page"]}, lock="{{ key }}", triggers=[{"every": "1h"}])
    site.model.script = small_window(HttpError(400, "Too long.", code="context_length_exceeded"))
    slot = site.db.now()
    whole, broken = (site.fire(key=key, slot=slot) for key in "ab")

    site.work(whole)
    sent, site.model.requests = [r.body for r in site.model.requests], []
    site.work(site.claim(broken, after="agent/3.1"))

    assert [request.body for request in site.model.requests] == sent


def test_a_task_that_cannot_fit_fails_and_says_so(site):
    site.job()

    run = site.run([HttpError(400, "Too long.", code="context_length_exceeded")])

    assert (run.reason, run.attempts) == ("model_refused", 1)
    assert run.headline.startswith("The task does not fit")


SCHEMA = {
    "type": "object",
    "required": ["level"],
    "properties": {"level": {"$ref": "#/$defs/level"}},
    "$defs": {"level": {"enum": ["P1", "P2"]}},
}


@pytest.fixture
def structured(site):
    site.job(agent={"schema": SCHEMA}, memory={"save": {"last": "{{ output.level }}"}})


def temperatures(site):
    return [request.body.get("temperature") for request in site.model.requests]


@pytest.mark.parametrize(
    "reply",
    [
        finish("no-op", details={"level": "P1"}),
        finish("no-op", details="```json\n{'level': 'P1',}\n```"),
        Call("finish", "{verdict: 'no-op', headline: 'H', details: {level: 'P1',},}"),
    ],
)
def test_structured_output_is_read_leniently(site, structured, reply):
    run = site.run([reply])

    assert (run.verdict, run.output) == ("no-op", {"level": "P1"})
    assert site.db.value("SELECT value FROM memories") == {"last": "P1"}
    parameters = site.model.requests[0].body["tools"][-1]["function"]["parameters"]
    assert (parameters["$defs"], parameters["properties"]["details"]["required"]) == (
        SCHEMA["$defs"],
        ["level"],
    )


def test_bad_output_is_retried_three_times_hotter_and_then_goes_to_a_person(site, structured, room):
    run = site.run(lambda request: finish("no-op", details={"level": "urgent!"}))

    site.deliver()
    assert (run.verdict, run.reason, run.output) == ("blocked", "bad_output", None)
    assert temperatures(site) == [0.3, 0.5, 0.7, 0.9]
    assert "$.level: 'urgent!' is not one of" in site.model.requests[1].results()[0]["error"]
    assert '{"level": "urgent!"}' in room.messages[0]["details"]


def test_a_model_that_takes_no_temperature_is_sent_none(site, structured):
    def script(request):
        if "temperature" in request.body:
            return HttpError(400, "Unsupported value: 'temperature'.")
        return finish("no-op", details=[None, {"level": "P2"}][request.turn])

    assert site.run(script).output == {"level": "P2"}
    assert temperatures(site) == [0.3, None, None]


def test_the_model_can_say_what_is_missing_instead_of_inventing_it(site, structured):
    run = site.run([call("finish", verdict="no-op", headline="Unclear.", missing=["the level"])])

    assert (run.verdict, run.reason, run.details) == ("blocked", "agent", "Missing: the level")


def test_a_truncated_reply_is_never_repaired_into_output(site, structured):
    reply = using(finish("no-op", details={"level": "P1"}), 500, 50, finish_reason="length")

    run = site.run(lambda request: reply)

    assert (run.reason, run.output, len(site.model.requests)) == ("bad_output", None, 4)
    assert "truncated" in run.headline


@pytest.mark.parametrize("details", ['{"a": NaN}', '{"a": 1e999}', '{"a": {"b": 1}, "amount": 12'])
def test_output_that_is_unfinished_or_cannot_be_stored_goes_back_to_the_model(site, details):
    site.job(agent={"schema": {"type": "object"}})

    run = site.run([finish("no-op", details=details), finish("no-op", details={})])

    assert (run.output, len(site.model.requests)) == ({}, 2)


def test_a_cap_that_did_not_help_is_not_kept(site):
    site.job()
    site.run([HttpError(400, "Something about max_tokens.")])

    site.run([NOTHING])

    assert site.model.requests[-1].body["max_tokens"] == 8192


def test_an_error_that_trickles_is_held_to_the_timeout(site):
    def trickle():
        while not threading.Event().wait(0.05):
            yield b" "

    with Room() as server:
        server.answers = [(503, trickle())]
        site.config(
            models={"default": {"name": "m", "base_url": server.address, "timeout": "300ms"}}
        )
        site.job(limits={"attempts": 1})

        assert "timed out" in site.run([]).headline
