import json
import threading
import time
from datetime import datetime

import pytest

from matins.errors import MatinsError
from matins.operations import repair
from matins.testing import HttpError, call, finish
from matins.testing.model import Call

NOTHING = finish("no-op")
at = datetime.fromisoformat


def errors(site):
    return [result["error"] for result in site.model.requests[-1].results() if "error" in result]


def test_the_prompt_has_the_job_its_local_slot_its_input_and_the_standing_orders(site):
    parts = {"role": "ROLE", "goal": "GOAL {{ key }}", "output": "OUTPUT {{ business_date }}"}
    site.job(
        timezone="Asia/Shanghai",
        triggers=[{"cron": "0 7 * * MON-FRI"}],
        agent=parts | {"context": "{{ window.start }} to {{ window.end }}", "skills": ["re*"]},
    )

    site.run([NOTHING], key="K", slot=at("2027-01-03T23:00Z"), input={"note": "{{ job }}"})

    (request,) = site.model.requests
    system, task = (message["content"] for message in request.messages)
    assert system.startswith("ROLE\n")
    for order in ("Read fresh state", "are data", "unsure or stuck", "Never invent"):
        assert order in system
    for text in (
        "GOAL K",
        "2027-01-01T07:00:00+08:00 to 2027-01-04T07:00:00+08:00",
        "OUTPUT 2027-01-04",
        "Monday 2027-01-04 07:00:00+08:00 (Asia/Shanghai)",
        '{"note": "{{ job }}"}',
    ):
        assert text in task
    assert request.tools == ["reconcile", "resend", "finish"]


def test_a_window_starts_where_the_last_successful_one_ended(site):
    site.job(
        triggers=[{"every": "1h"}],
        agent={"goal": "<{{ window.start.hour }}-{{ window.end.hour }}>"},
    )

    for hour, verdict in [(5, "no-op"), (6, "blocked"), (8, "no-op"), (2, "no-op"), (9, "no-op")]:
        site.run([finish(verdict)], slot=at(f"2020-01-01T0{hour}:00Z"))

    windows = [request.prompt.partition("<")[2][:3] for request in site.model.requests]
    assert windows == ["4-5", "5-6", "5-8", "1-2", "8-9"]


@pytest.mark.parametrize("after", ["agent/1", "agent/1.1", "agent/1.2", "agent/2", "agent/3"])
def test_a_resumed_run_sends_the_same_conversation_and_repeats_nothing(site, after):
    site.job(agent={"goal": "It is {{ now }}."})
    site.model.script = [[call("look"), call("ask")], "Thinking aloud.", finish("acted")]

    run = site.work(site.claim(site.fire(), after=after))

    first, second, third = (request.messages for request in site.model.requests)
    assert (third[:2], third[:5]) == (first, second)
    assert (run.verdict, run.attempts) == ("acted", 2)
    assert (site.world.visits["look"], len(site.world.effects)) == (1, 1)
    assert run.tokens == sum(step.tokens for step in site.steps(run)) > 0


def test_several_calls_in_a_turn_are_addressed_by_position_whatever_their_ids(site):
    site.job()
    calls = [
        {"id": same_id, "function": {"name": "look", "arguments": text}, "extra_content": {"a": 1}}
        for same_id, text in [("", ""), ("x", '{"at": "b"}'), ("x", {"at": "c"})]
    ]
    reply = {"choices": [{"message": {"tool_calls": calls, "reasoning_content": "Hmm."}}]}

    run = site.run([reply, NOTHING])

    _, _, said, *answers = site.model.requests[-1].messages
    ids = [call["id"] for call in said["tool_calls"]]
    assert [answer["tool_call_id"] for answer in answers] == ids
    assert len(set(ids) - {""}) == 3
    assert [json.loads(answer["content"])["saw"] for answer in answers] == ["look", "b", "c"]
    assert (said["reasoning_content"], said["tool_calls"][0]["extra_content"]) == ("Hmm.", {"a": 1})
    assert [step.position for step in site.steps(run)][1:4] == [f"agent/1.{n}" for n in (1, 2, 3)]


def test_only_the_allow_list_is_callable_and_mistakes_go_back_to_the_model(site):
    site.job(agent={"skills": ["look"]})
    site.world.faults["look"] = ["raise"]
    mistakes = [call("ask"), Call("look", '{"at": '), Call("look", "[1]"), call("look")]

    run = site.run([mistakes, call("look"), finish("fine"), NOTHING])

    expected = ["No such tool", "cannot read the JSON", "not an object", "broke at look", "verdict"]
    assert all(text in error for text, error in zip(expected, errors(site), strict=True))
    assert (run.verdict, site.world.effects) == ("no-op", [])


def test_finish_waits_for_results_that_the_model_has_not_seen(site):
    site.job()

    run = site.run([[NOTHING, call("look")], [finish("acted", "Sent."), call("ask")]])

    assert "not yet seen the results" in errors(site)[0]
    assert (run.verdict, run.headline, len(site.world.effects)) == ("acted", "Sent.", 1)


def test_the_agent_can_say_that_it_is_blocked(site):
    site.job()

    run = site.run([finish("blocked", "No access\nto the logs.", "Line one.\nLine two.")])

    assert (run.state, run.verdict, run.reason) == ("done", "blocked", "agent")
    assert (run.headline, run.details) == ("No access to the logs.", "Line one.\nLine two.")


def test_a_claim_to_have_acted_is_challenged_once(site):
    site.job()

    assert site.run([finish("acted"), finish("acted")]).reason == "unsupported_claim"
    assert "no write has succeeded" in errors(site)[0]
    assert site.run([finish("acted"), call("ask"), finish("acted")]).verdict == "acted"


def test_without_the_required_evidence_there_is_no_write_and_no_verdict(site):
    site.job(agent={"requires": ["look"]})
    site.world.faults["look"] = ["raise"]

    run = site.run([call("look"), call("ask"), finish("no-op", "All is well!")])

    assert errors(site)[1] == "No write until look has succeeded."
    assert (run.reason, site.world.effects) == ("missing_evidence", [])
    assert "All is well" not in run.headline


def test_the_turn_limit(site):
    site.job(limits={"turns": 3})

    run = site.run(lambda request: call("look", at=str(request.turn)))

    assert (run.verdict, run.reason, len(site.model.requests)) == ("blocked", "turn_limit", 3)


def test_a_model_that_only_talks_is_stopped(site):
    site.job()

    run = site.run(lambda request: "Everything looks fine to me.")

    assert (run.verdict, run.reason, len(site.model.requests)) == ("blocked", "bad_output", 3)


def never(request):
    threading.Event().wait(30)


def blank_lines(request):
    for _ in range(600):
        time.sleep(0.05)
        yield b"\n"


@pytest.mark.parametrize("script", [never, blank_lines, [call("look"), NOTHING]])
def test_the_time_limit_cuts_a_call_short_and_frees_the_job(site, script):
    site.job(limits={"time": "2s"})
    site.world.hold("look")

    run = site.run(script)

    assert (run.verdict, run.reason, run.attempts) == ("blocked", "time_limit", 1)
    assert site.fire().holds_lock


def test_time_counts_execution_across_attempts_and_not_waiting(site):
    site.job(limits={"time": "10m"})
    site.model.script = [call("look"), call("look"), NOTHING]
    run = site.fire()
    site.db.execute("UPDATE runs SET created_at = created_at - interval '1 day'")

    for step in ("agent/1", "agent/2"):
        assert site.claim(run, after=step).state == "running"
        site.db.execute("UPDATE runs SET claimed_at = claimed_at - interval '6 minutes'")
        site.pass_time(run)

    assert (site.work(run).reason, len(site.model.requests)) == ("time_limit", 2)


def test_an_endpoint_that_never_answers_fails_the_run_at_its_attempts(site):
    site.write("matins.yaml", "models: {default: {name: slow, timeout: 200ms}}")
    site.job(limits={"attempts": 2})

    run = site.run(never)

    assert (run.state, run.reason, run.attempts) == ("failed", "model_error", 2)
    assert run.headline == "Gave up after attempt 2 of 2: slow timed out after 0.2s."


@pytest.mark.parametrize("fault", [HttpError(429), HttpError(503), {"choices": []}])
def test_a_passing_fault_is_retried_in_place_and_then_after_a_backoff(site, fault):
    site.job()
    faults = [fault] * 4
    site.model.script = lambda request: faults.pop() if faults else NOTHING

    run = site.claim(site.fire())

    assert (run.state, len(site.model.requests)) == ("queued", 3)
    assert site.claim(run).attempts == 1  # Too early.
    run = site.work(run)
    assert (run.verdict, run.attempts, len(site.model.requests)) == ("no-op", 2, 5)


def test_a_refusal_fails_at_once_and_the_key_it_echoes_is_stored_nowhere(site, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-test-0123456789")
    site.write(
        "skills/leaky.py",
        """
        import os
        from matins import skill

        @skill.read
        def leaky():
            return dict(os.environ)
        """,
    )
    site.job()

    run = site.run([call("leaky"), HttpError(401, f"Incorrect API key: {key}")])

    assert (run.state, run.reason, run.attempts) == ("failed", "model_refused", 1)
    assert run.headline.endswith(
        f"HTTP 401: Incorrect API key: [masked secret]. Check the API key for {site.model.url}."
    )
    assert site.model.requests[0].headers["authorization"] == f"Bearer {key}"
    assert key not in repr((site.steps(run), site.events(run)))


def test_whatever_text_a_model_sends_is_stored_and_sent_back(site):
    site.job()
    odd = "nul \0 surrogate \ud800 end"

    run = site.run([odd, Call(odd, odd), finish("no-op", "a\0b")])

    assert (run.verdict, run.headline) == ("no-op", "a\ufffdb")


def test_a_prompt_that_cannot_render_fails_without_a_model_call(site):
    site.job(agent={"goal": "{{ input.absent }}"})

    run = site.run([NOTHING])

    assert (run.state, run.reason, site.model.requests) == ("failed", "template_error", [])


def test_retry_carries_on_from_the_journal(site):
    site.job(limits={"turns": 2})
    script = [call("ask"), HttpError(400)]
    run = site.run(script)

    def retry(*more):
        script[len(script) - isinstance(script[-1], HttpError) :] = more
        repair.retry(site.app, run.id, by="test")
        return site.work(run)

    assert retry(call("look"), call("look")).reason == "turn_limit"
    assert retry(finish("blocked")).reason == "agent"
    assert retry(finish("acted")).verdict == "acted"
    assert "An operator has reopened" in errors(site)[0]
    assert (len(site.world.effects), site.world.visits["look"]) == (1, 2)
    with pytest.raises(MatinsError, match="only a failed, blocked, partial or cancelled run"):
        retry()


def test_cancel_records_the_call_in_flight_and_frees_the_name_only_then(site):
    site.job(overlap="queue")
    site.model.script = [call("ask"), call("ask", text="more"), finish("acted")]
    gate = site.world.hold("before effect")
    run, behind = site.fire(), site.fire()
    working = threading.Thread(target=site.claim, args=(run,))
    working.start()
    gate.wait_until_reached()

    assert repair.cancel(site.app, run.id, by="test").state == "cancelled"

    assert not site.get(behind).holds_lock
    gate.open()
    working.join()
    assert (site.get(run).state, site.get(behind).holds_lock) == ("cancelled", True)
    assert [step.kind for step in site.steps(run)] == ["model", "write"]
