"""A model that writes prose unless its server holds it to a schema."""

import json

import jsonschema
import pytest

from matins.operations import repair
from matins.testing import HttpError, call, finish

JOB = {"goal": "THE GOAL", "skills": ["look", "ask"], "requires": ["look"]}
WORK = [
    {"asked_about": "a and b.", "next_tool": "look", "arguments": [{"at": "a"}, {"at": "b"}]},
    {"reasoning": "b is down.", "next_tool": "ask", "arguments": [{"text": "b"}]},
    {"reasoning": "Done.", "next_tool": "finish"}
    | {"arguments": {"headline": "b is down.", "verdict": "acted", "findings": []}},
]


def schema_of(request):
    return request.body.get("response_format", {}).get("json_schema", {}).get("schema")


def offered(request):
    return [reply["properties"]["next_tool"]["const"] for reply in schema_of(request)["anyOf"]]


def talker(replies):
    def script(request):
        if not schema_of(request):
            return "# Plan\nFirst I will call look."
        reply = replies[sum("tool_calls" in message for message in request.messages)]
        jsonschema.validate(reply, schema_of(request))
        return json.dumps(reply)

    return script


def test_after_one_answer_in_prose_it_is_constrained_in_this_run_and_the_next(site):
    site.job(agent=JOB)

    first, second = (site.run(talker(WORK)) for _ in "12")

    assert [(run.verdict, run.headline) for run in (first, second)] == [("acted", "b is down.")] * 2
    assert [bool(schema_of(request)) for request in site.model.requests] == [False] + [True] * 6
    assert [s.name for s in site.steps(second) if s.kind != "model"] == ["look", "look", "ask"]


def test_it_is_offered_no_write_and_no_verdict_before_it_has_read(site):
    site.config(models={"default": {"name": "m", "tool_calls": "constrained"}})
    site.job(agent=JOB)

    site.run(talker(WORK))

    first, second, third = site.model.requests
    assert (offered(first), offered(second)) == (["look"], ["ask", "look", "finish", "give up"])
    question = third.messages[-1]["content"]
    assert ("THE GOAL" in question, 'ask({"text": "b"})' in question) == (True, True)
    assert third.messages[: len(second.messages) - 1] == second.messages[:-1]


def test_prose_at_the_end_is_turned_into_a_verdict(site):
    site.job(agent=JOB)
    stuck = {"reasoning": "?", "next_tool": "give up"}
    stuck["arguments"] = {"headline": "No access.", "verdict": "blocked", "findings": []}

    run = site.run(lambda r: talker([None, stuck])(r) if r.turn else call("look"))

    assert (run.reason, run.headline) == ("agent", "No access.")


def test_structured_output_keeps_its_references(site):
    schema = {"properties": {"level": {"$ref": "#/$defs/level"}}, "$defs": {"level": {"enum": [1]}}}
    site.job(agent={"skills": [], "schema": schema})
    report = {"headline": "H", "details": {"level": 1}, "verdict": "no-op", "findings": []}

    run = site.run(talker([{"reasoning": "", "next_tool": "finish", "arguments": report}]))

    assert run.output == {"level": 1}


@pytest.mark.parametrize("server", ["ignores it", "refuses it", "is not asked"])
def test_a_model_that_calls_tools_by_itself_is_left_to(site, server):
    mode = "native" if server == "is not asked" else "auto"
    site.config(models={"default": {"name": "m", "tool_calls": mode}})
    site.job(agent=JOB)

    def script(request):
        if schema_of(request) and server != "ignores it":
            return HttpError(400 if server == "refuses it" else 401, "No such format.")
        return ["Thinking aloud.", call("look"), finish("no-op")][request.turn]

    assert site.run(script).verdict == "no-op"
    assert schema_of(site.model.requests[-1]) is None


def test_one_jobs_prose_does_not_constrain_another(site):
    site.job(agent=JOB), site.job("other", agent=JOB)
    site.run(talker(WORK))

    site.run([call("look"), finish("no-op")], "other")

    assert [schema_of(request) for request in site.model.requests[-2:]] == [None, None]


def test_after_a_retry_it_may_read_again(site):
    site.config(models={"default": {"name": "m", "tool_calls": "constrained"}})
    site.job(agent=JOB)
    site.world.faults["look"] = ["raise"] * 2
    again = {"reasoning": "", "next_tool": "look", "arguments": [{}]}
    first = {"asked_about": "", "next_tool": "look", "arguments": [{}]}
    run = site.run(talker([first, again, *WORK]))
    assert run.reason == "missing_evidence"

    repair.retry(site.app, run.id, by="test")

    assert site.work(run).verdict == "acted"


def test_the_reminder_leaves_out_pinned_arguments(site):
    site.config(models={"default": {"name": "m", "tool_calls": "constrained"}})
    site.job(agent={"skills": ["keyed"], "pin": {"keyed": {"topic": "PINNED"}}})
    write = {"reasoning": "", "next_tool": "keyed", "arguments": [{"text": "mine"}]}

    assert site.run(talker([write, WORK[-1]])).verdict == "acted"
    assert 'so far: keyed({"text": "mine"}).' in site.model.requests[-1].messages[-1]["content"]
