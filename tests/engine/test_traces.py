"""OpenTelemetry: one trace for a run, in the GenAI conventions' names."""

import json
import sys

import pytest
from fastapi.testclient import TestClient
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from matins.redaction import conceal
from matins.testing import HttpError, call, finish
from matins.tracing.spans import read_traceparent
from matins_console.app import create_app
from tests.support.flows import look

TRACE, CALLER = "4bf9" * 8, "00f0" * 4
TRACEPARENT = f"00-{TRACE}-{CALLER}-01"
SCRIPT = [call("parent", about="a private argument"), finish("no-op", "A private headline.")]
CHAT, TOOL = ("chat gpt-6-luna",), ("execute_tool parent",)


@pytest.fixture(autouse=True)
def _skill(site):
    site.write(
        "skills/parent.py",
        """
        from matins import Context, skill

        @skill.read
        def parent(ctx: Context, about: str = ""):
            return [ctx.traceparent, "a private result"]
        """,
    )


def flushed(site, traces):
    site.app.tracer.close()
    return traces


def given_to_skill(site, run):
    return next(step.result[0] for step in site.steps(run) if step.name == "parent")


def test_a_run_is_one_trace_with_its_own_id_across_a_lost_worker(site, traces):
    site.job(agent={"goal": "A private goal."}, tags=["billing"])
    site.model.script = SCRIPT
    run = site.fire(key="a private key")
    site.claim(run, after="parent")

    run = site.work(site.pass_time(run))

    assert flushed(site, traces).tree() == [
        ("invoke_agent job", ("attempt!", CHAT, TOOL), ("attempt", CHAT))
    ]
    assert {span.trace_id for span in traces.spans} == {run.trace_id}
    (root,), chats, (tool,) = map(traces.named, ("invoke_agent job", *CHAT, *TOOL))
    assert all(root.start <= span.start <= span.end <= root.end for span in traces.spans)
    assert (root.attributes["matins.verdict"], root.attributes["matins.job.tags"]) == (
        "no-op",
        ["billing"],
    )
    assert sum(chat.attributes["gen_ai.usage.input_tokens"] for chat in chats) == run.input_tokens
    assert [r.headers["traceparent"] for r in site.model.requests] == [c.traceparent for c in chats]
    assert given_to_skill(site, run) == tool.traceparent
    assert (traces.resource["service.name"], b"private" in traces.bodies) == ("matins", False)
    names = {name for span in traces.spans for name in span.attributes if name.startswith("gen_ai")}
    assert names <= {each for each in vars(gen_ai_attributes).values() if isinstance(each, str)}


def test_children_failures_and_a_retry_are_in_the_same_trace(site, traces):
    site.job(steps=[look("each", for_each="range(2)"), {"id": "say", "ask": "p"}])
    run = site.run([HttpError(400, "a private complaint")])
    site.json("retry", run.id)
    site.model.script = ["Yes."]

    site.work(run)

    item = ("step each", ("attempt", ("execute_tool look",)))
    again = ("invoke_workflow job", ("attempt", CHAT))
    failing = ("attempt!", ("chat gpt-6-luna!",))
    assert flushed(site, traces).tree() == [
        ("invoke_workflow job!", again, ("attempt",), item, item, failing)
    ]
    assert b"private" not in traces.bodies


def test_a_run_that_is_cancelled_or_fails_at_its_firing_has_its_span(site, traces):
    site.job(key="{{ input.id }}")

    site.fire()
    site.json("cancel", site.fire(input={"id": 1}).id)

    assert flushed(site, traces).tree() == [("invoke_agent job!",), ("invoke_agent job",)]


def test_prompts_and_results_are_sent_on_request_with_secrets_masked(site, traces, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "agents")
    site.job(agent={"goal": f"A goal with {conceal('a-secret-of-the-job')}."})

    site.run(SCRIPT)

    (first, second), (tool,) = map(flushed(site, traces).named, (*CHAT, *TOOL))
    sent = json.loads(second.attributes["gen_ai.input.messages"])
    assert [part["type"] for each in sent for part in each["parts"]][-2:] == [
        "tool_call",
        "tool_call_response",
    ]
    assert json.loads(first.attributes["gen_ai.output.messages"])[0]["parts"][0]["name"] == "parent"
    assert json.loads(tool.attributes["gen_ai.tool.call.arguments"]) == {
        "about": "a private argument"
    }
    assert "a private result" in tool.attributes["gen_ai.tool.call.result"]
    assert b"A goal with [masked secret]" in traces.bodies
    assert (b"a-secret-of" in traces.bodies, traces.resource["service.name"]) == (False, "agents")


@pytest.mark.parametrize("way", ["webhook", "api", "command"])
def test_a_run_joins_its_callers_trace(site, traces, monkeypatch, way):
    site.job(triggers=[{"webhook": {"unsigned": True}}])
    token = site.json("tokens", "create", "app", "--role", "admin")["token"]
    headers = {"traceparent": TRACEPARENT, "Authorization": f"Bearer {token}"}
    monkeypatch.setenv("TRACEPARENT", TRACEPARENT)
    site.model.script = [finish("no-op")]
    with TestClient(create_app(site.app), headers=headers) as client:
        if way == "command":
            site.json("run", "job")
        else:
            client.post("/hooks/job" if way == "webhook" else "/api/jobs/job/run")

    run = site.work(*site.runs())

    assert (run.trace_id, flushed(site, traces).tree(CALLER)) == (
        TRACE,
        [("invoke_agent job", ("attempt", CHAT))],
    )


@pytest.mark.parametrize(
    ("sampler", "caller"), [("always_off", None), ("parentbased_always_on", TRACEPARENT[:-1] + "0")]
)
def test_a_run_that_is_not_sampled_sends_nothing_and_says_so(
    site, traces, monkeypatch, sampler, caller
):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    site.job()

    run = site.run(SCRIPT, traceparent=caller)

    assert flushed(site, traces).spans == []
    assert read_traceparent(given_to_skill(site, run))[::2] == (run.trace_id, False)


def test_with_no_variable_set_a_callers_header_is_passed_on_and_none_is_made_up(site):
    site.job(steps=[{"id": "child", "agent": {"goal": "g", "skills": ["parent"]}, "retries": 1}])

    for caller in (TRACEPARENT, None):
        site.run(SCRIPT, traceparent=caller)

        request = site.model.requests[-1]
        assert request.headers.get("traceparent") == request.results("parent")[0][0] == caller


def test_with_no_variable_set_a_worker_imports_no_exporter(site):
    site.job(agent={"skills": []})
    site.model.script = [finish("no-op")]
    run = site.fire()
    program = f"""if True:
        import sys, matins_worker.service as service
        worker = service.Worker(service.AppContext(service.load_settings()), "alone")
        worker.perform("{run.id}")
        worker.close()
        print(sorted(name for name in sys.modules if "exporter" in name))"""

    printed = site.command("python", "-c", program).stdout

    assert (site.get(run).verdict, printed.splitlines()[-1]) == ("no-op", "[]")


def test_a_script_a_command_and_an_agent_function_get_it_too(site):
    site.write(
        "skills/folder/SKILL.md", "---\nname: folder\ndescription: Has a script.\n---\nRun it."
    )
    site.write("skills/folder/show.sh", "echo $TRACEPARENT")
    site.write(
        "skills/own.py",
        "from matins import skill\n@skill.agent\ndef own(ctx): return ctx.traceparent",
    )
    site.config(
        skills={"commands": {"env": {"run": ["printenv", "TRACEPARENT"], "description": "Prints."}}}
    )
    script = {"id": "a", "skill": "folder_script", "with": {"script": "show.sh"}}
    site.job(
        steps=[script, {"id": "b", "skill": "run_env"}, {"id": "c", "agent": {"function": "own"}}]
    )

    run = site.run([], traceparent=TRACEPARENT)

    *programs, function = site.json("show", run.id)["stages"]
    assert [*(each["output"]["stdout"].strip() for each in programs), function["summary"]] == [
        TRACEPARENT
    ] * 3


@pytest.mark.parametrize(
    "header",
    [
        *("", "nonsense", TRACEPARENT.upper(), f"{TRACEPARENT}-more", f"ff{TRACEPARENT[2:]}", 7),
        *(TRACEPARENT.replace(TRACE, "0" * 32), TRACEPARENT.replace(CALLER, "0" * 16)),
        f"{TRACEPARENT}\nX: y",
    ],
)
def test_a_header_that_is_not_valid_is_ignored(header):
    assert read_traceparent(header) is None
    assert str(read_traceparent(f" 01{TRACEPARENT[2:-1]}3-future ")) == TRACEPARENT


def test_a_dry_run_sends_nothing(site, traces):
    site.job()
    site.model.script = SCRIPT

    assert site.json("run", "job", "--dry-run")["verdict"] == "no-op"
    assert traces.spans == []


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json", "set it to http/protobuf or grpc"),
        ("OTEL_TRACES_EXPORTER", "jaeger", "the exporter 'jaeger' is not installed"),
        ("OTEL_SERVICE_NAME", "no extra", "installed without its `otel` extra"),
    ],
)
def test_a_bad_setting_stops_no_run_and_doctor_names_it(
    site, traces, monkeypatch, variable, value, message
):
    monkeypatch.setenv(variable, value)
    if value == "no extra":
        monkeypatch.setitem(sys.modules, "matins.tracing.exporter", None)
    site.job(steps=[look("look")])

    assert site.run([]).verdict == "no-op"
    assert message in site.command("matins", "doctor", check=False).stdout
