"""An agent function: what it is given, what it may call, and what it returns."""

import json
from datetime import UTC, datetime

import httpx2
import pytest

from matins.redaction import conceal
from matins.testing import HttpError, Sandbox, call
from tests.support.findings import fire_without_digits
from tests.support.flows import look, texts
from tests.support.functions import echo, function_job, prompts, write_function
from tests.support.hooks import UPGRADE


def test_its_calls_are_recorded_and_paid_for_and_the_journal_decides_the_verdict(site):
    function_job(
        site,
        """
        ctx.log.info("starting", team=ctx.input["team"])
        summary = say(f"{ctx.goal} {look(at='db')['saw']}")
        ticket = ask(ctx, summary)
        return Report("Opened one.", "More.", output=ticket)
        """,
        {"goal": "Check for {{ input.team }}:"},
    )
    run = site.work(site.fire(input={"team": "sre"}))

    assert (run.verdict, run.headline, run.details) == ("acted", "Opened one.", "More.")
    assert (run.output, texts(site)) == ({"number": 1}, ["re: Check for sre: db"])
    steps = site.steps(run)
    assert [step.kind for step in steps] == ["read", "model", "write"]
    assert run.tokens == steps[1].tokens > 0
    assert site.world.effects[0]["key"] == site.writes(run)[0].id
    assert "starting team=sre" in str(site.json("show", run.id)["logs"])
    assert "re: Check for sre" in site.command("matins", "show", run.id).stdout


@pytest.mark.parametrize(
    ("returned", "headline", "details", "output"),
    [
        ("'All is well.'", "All is well.", None, None),
        ("'First.\\n\\nThe rest.'", "First.", "The rest.", None),
        ("None", "own finished.", None, None),
        ("{'headline': 'Fine.', 'output': 1}", "Fine.", None, 1),
        ("{'n': 1}", "own finished.", None, {"n": 1}),
    ],
)
def test_it_can_return_less_than_a_report(site, returned, headline, details, output):
    function_job(site, f"await asyncio.sleep(0)\nreturn {returned}", definition="async def")
    run = site.work(site.fire())
    assert (run.verdict, run.headline, run.details) == ("no-op", headline, details)
    assert run.output == output


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        ("object()", "object is not JSON data"),
        ("Report('x', findings=[{'subject': 'db'}])", "findings.0.severity: Field required"),
        ("Report('x', findings=['It is full.'])", "should be a dict of `subject`"),
        ("Report('x', output={'n': 'one'})", "$.n: 'one' is not of type 'integer'"),
    ],
)
def test_what_cannot_be_a_report_blocks_the_run_and_says_why(site, returned, cause):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    function_job(site, f"return {returned}", {"schema": schema})
    run = site.work(site.fire())
    assert (run.verdict, run.reason) == ("blocked", "bad_output")
    assert cause in run.headline


def test_its_context_has_the_run(site):
    body = """
        seen = {name: getattr(ctx, name) for name in ("goal", "input", "memory", "findings")}
        times = [ctx.slot, ctx.window.start, ctx.window["end"]]
        seen["times"] = [f"{each:%d %H %Z}" for each in times]
        finding = {"subject": "db", "severity": "warning", "summary": "It is slow."}
        return Report("Looked.", findings=[finding], output=seen)
        """
    memory = {"initial": {"n": 0}, "save": {"n": "{{ output.memory.n + 1 }}"}}
    function_job(site, body, {"goal": None}, timezone="Europe/Paris", memory=memory)
    first, second = (
        site.work(site.fire(input=[day], slot=datetime(2030, 1, day, 2, tzinfo=UTC)))
        for day in (2, 3)
    )
    assert first.output["findings"] == []
    assert second.output == {
        "goal": "",
        "input": [3],
        "memory": {"n": 1},
        "findings": [{"subject": "db", "severity": "warning"}],
        "times": ["03 03 CET", "02 03 CET", "03 03 CET"],
    }


def test_only_a_number_that_the_model_made_up_is_unverified(site, room):
    body = """
        look(at="db-7")
        summary = f"{say('It has 4711 rows.')} That is {6 * 7919} in all."
        return Report("x", findings=[{"subject": "db-7", "severity": "info", "summary": summary}])
        """
    function_job(site, body)
    fire_without_digits(site)
    site.run(["db-7 has 4711 rows, and 8123 are bad."])
    (finding,) = site.json("findings")
    assert finding["unverified"] == ["8123"]
    assert "db-7" in finding["evidence"]


def test_a_skill_takes_and_returns_its_declared_types(site):
    above = """
        from datetime import date
        from pydantic import BaseModel
        from matins import Unchanged

        class Span(BaseModel):
            start: date
            days: int

        @skill.read
        async def widen(span: Span, ctx: Context, by: int = 1) -> Span:
            return Span(start=span.start, days=span.days + by + (ctx.run_id == "test"))

        @skill.write
        def settled():
            return Unchanged("so")
        """
    body = """
        wider = await widen(Span(start=date(2030, 1, 1), days=1), 2)
        return f"{wider!r} {settled()}"
        """
    function_job(site, body, above=above, definition="async def")
    run = site.work(site.fire())
    assert run.headline == "Span(start=datetime.date(2030, 1, 1), days=3) Unchanged(value='so')"
    assert [step.status for step in site.steps(run)] == ["ok", "unchanged"]


def test_a_decorator_above_a_skill_runs_once(site):
    above = """
        import functools
        from probes import act

        def tagged(function):
            tag = lambda text, **more: function(text=f"<{text}>", **more)
            return functools.wraps(function)(tag)

        @tagged
        @skill.write
        def post(text: str, ctx: Context):
            return act(ctx, text)
        """
    function_job(site, "post('a')\nctx.call('post', text='b')", above=above)
    site.work(site.fire())
    assert texts(site) == ["<a>", "<b>"]


def test_a_refused_write_is_not_put_right_by_one_that_was_asked_for_with_it(site):
    body = """
        say("Go.")
        for host in ("web", "db"):
            try:
                ask(host)
            except SkillError:
                pass
        return "Restarted both."
        """
    function_job(site, body)
    site.world.faults["before effect"].append("refuse")
    run = site.work(site.fire())
    assert (run.verdict, run.reason, texts(site)) == ("acted", "partial", ["db"])
    assert run.headline.startswith("ask failed: refused at before effect.")


def test_a_value_is_no_result_and_a_prompt_is_masked_before_it_is_cut(site):
    secret = conceal("crm-fedcba9876543210")
    body = f"look()\nctx.step('look', lambda: 1)\nsay('x' * 31_985 + '{secret}')"
    function_job(site, body, memory={"save": {"saw": "{{ results.look.saw }}"}})
    run = site.run(["Done."])
    assert site.json("memory", "job") == {"saw": "look"}
    assert "crm-fed" not in str(site.steps(run))


def test_a_built_in_skill_is_called_by_name(site):
    body = "ctx.call('save_memory', changes={'seen': 1})"
    function_job(site, body, {"skills": ["save_memory"]})
    site.work(site.fire())
    assert site.json("memory", "job") == {"seen": 1}


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        ("resend()", "resend was not called: the job does not list it"),
        ("ask(text=os.environ['CRM_TOKEN'])", "its arguments hold a secret"),
        ("ask(text=object())", "object is not JSON data"),
        ("ask(text=[1])", "text: Input should be a valid string"),
        ("ask(text='x' * 2**20)", "over the limit of 1 MiB"),
        ("in_a_fork(ask)", "only from the agent function's process"),
        ("in_a_program()", "nothing here could record it"),
        ("ctx.forget('key')", "ctx.forget works in a @skill"),
    ],
)
def test_a_call_that_cannot_be_made_safely_is_refused(site, monkeypatch, attempt, cause):
    monkeypatch.setenv("CRM_TOKEN", "crm-0123456789abcdef")
    above = """
        import multiprocessing, subprocess, sys

        def in_a_fork(function):
            multiprocessing.get_context("fork").Pool(1).apply(function)

        def in_a_program():
            program = [sys.executable, "-c", "import probes; probes.ask(None)"]
            done = subprocess.run(program, cwd="skills", capture_output=True)
            raise Exception(done.stderr[-150:])
        """
    body = f"try:\n    {attempt}\nexcept Exception as error:\n    return str(error)"
    function_job(site, body, {"skills": ["ask"]}, above, secrets=["CRM_TOKEN"])
    run = site.work(site.fire())
    assert cause in run.headline
    assert (site.world.effects, run.reason) == (
        [],
        "partial" if "list" in cause or "string" in cause else None,
    )
    assert "crm-0123" not in str(site.json("show", run.id))


def test_requires_and_pin_apply(site):
    body = """
        try:
            keyed(topic="early")
        except SkillError as error:
            refusal = str(error)
        if ctx.input["look"]:
            look()
            keyed(topic="other", text="b")
        return refusal
        """
    function_job(site, body, {"requires": ["look"], "pin": {"keyed": {"topic": "ours"}}})
    blind, careful = (site.work(site.fire(input={"look": each})) for each in (False, True))

    assert (blind.verdict, blind.reason) == ("blocked", "missing_evidence")
    assert (careful.verdict, careful.headline) == ("acted", "No write until look has succeeded.")
    assert [write.arguments for write in site.writes(careful)] == [{"topic": "ours", "text": "b"}]


def test_a_write_that_the_model_asked_for_beside_its_required_read_is_a_guess(site):
    function_job(site, "say('Go.')\nlook()\nask()", {"requires": ["look"]}, limits={"attempts": 2})
    run = site.run([[call("look"), call("ask")]])
    assert (run.state, site.world.effects) == ("failed", [])
    assert "you had not yet seen the result of look" in run.headline


def test_an_exception_is_a_failed_attempt_with_its_traceback_in_the_log(site):
    function_job(site, "ask(say('Go.'))\nraise KeyError('gone')", limits={"attempts": 2})
    run = site.work(site.fire())

    assert (run.state, run.reason, run.attempts) == ("failed", "skill_error", 2)
    assert "own failed: KeyError: 'gone' (skills/own.py:" in run.headline
    logs = site.json("show", run.id)["logs"]
    assert [line["level"] for line in logs] == ["error", "error"]
    assert "Traceback" in logs[0]["text"]
    assert "raise KeyError('gone')" in logs[0]["text"]
    assert (prompts(site), texts(site)) == (["Go."], ["re: Go."])


def test_a_function_that_ends_its_process_costs_an_attempt(site):
    function_job(site, "say('Go.')\nos._exit(3)", limits={"attempts": 2})
    run = site.work(site.fire())
    assert "ended its process (exit status 3)" in run.headline
    assert (run.attempts, prompts(site)) == (2, ["Go."])


def test_an_outage_of_the_model_is_the_runs_to_sit_out(site):
    function_job(site, "try:\n    return say('Go.')\nexcept Exception:\n    return 'Made up.'")
    replies = iter([HttpError(429, retry_after="30")])
    run = site.run(lambda request: next(replies, None) or echo(request))
    assert (run.headline, run.attempts) == ("re: Go.", 2)


def test_it_has_no_providers_key_and_its_own_dies_with_the_attempt(site, monkeypatch):
    for name in ("OPENAI_API_KEY", "LLM"):
        monkeypatch.setenv(name, f"real-key-of-{name}")
    site.config(models={"default": {"name": "m", "base_url": site.model.url, "api_key": "${LLM}"}})
    body = """
        began_with = open("/proc/self/environ").read()
        json.dump(dict(os.environ, began_with=began_with), open("seen.json", "w"))
        say("Go.")
        reach("running")
        """
    function_job(site, body)
    gate, request = site.world.hold("running"), {"model": "m", "messages": []}
    with site.working_on(site.fire()):
        gate.wait_until_reached()
        seen = json.loads((site.root / "seen.json").read_text())
        url = f"{seen['OPENAI_BASE_URL']}/chat/completions"
        for key in ("", "Bearer real-key-of-LLM"):
            assert httpx2.post(url, json=request, headers={"Authorization": key}).status_code == 401
        gate.open()

    assert "real-key" not in str(seen)
    assert [r.headers["authorization"] for r in site.model.requests] == ["Bearer real-key-of-LLM"]
    with pytest.raises(httpx2.ConnectError):
        httpx2.post(
            url, json=request, headers={"Authorization": f"Bearer {seen['OPENAI_API_KEY']}"}
        )


def test_a_call_that_asks_for_http2_keeps_its_body(site):
    body = f"""
        import httpx2
        key = {{"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}
        request = {{"model": "m", "messages": [{{"role": "user", "content": "Go."}}]}}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        httpx2.post(url, json=request, headers=key | {UPGRADE}).raise_for_status()
        """
    function_job(site, body)

    run = site.work(site.fire())

    assert (run.state, prompts(site)) == ("done", ["Go."])


def test_a_model_is_an_entry_of_the_file_or_else_the_jobs(site):
    site.config(models={name: {"name": f"{name}-model"} for name in ("small", "large", "default")})
    body = "for name in ('small', 'gpt-4o', 'default'):\n    say('Go.', model=name)"
    function_job(site, body, {"model": "large"})
    site.work(site.fire())
    models = [request.body["model"] for request in site.model.requests]
    assert models == ["small-model", "large-model", "default-model"]


def test_it_is_a_step_of_a_workflow_and_an_item_of_a_list(site):
    body = """
        if ctx.item is None:
            return Report("Planned.", output=[say(ctx.steps["first"]["saw"]), "b"])
        return say(ctx.goal) + str(ask(ctx.item)["number"] > 0)
        """
    write_function(site, body)
    each = {"function": "own", "goal": "Do {{ item }}.", "skills": ["ask"]}
    plan = {"id": "plan", "agent": {"function": "own"}}
    site.job(steps=[look("first"), plan, {"id": "do", "for_each": "steps.plan", "agent": each}])
    run = site.run(echo)

    assert (run.verdict, sorted(texts(site))) == ("acted", ["b", "re: first"])
    assert [item["headline"] for item in run.output] == ["re: Do re: first.True", "re: Do b.True"]


def test_the_sandbox_runs_it_with_no_key_and_crashes_it(site, monkeypatch):
    above = "import openai\nclient = openai.OpenAI()"
    function_job(site, "return str(reconcile(say('Go.')))", above=above)
    monkeypatch.delenv("OPENAI_BASE_URL")
    with Sandbox(site.root) as sandbox:
        result = sandbox.run("job", ["Done."], crash_after="model", crash_during="reconcile")
    assert (result.verdict, result.attempts, len(result.requests)) == ("acted", 3, 1)
    assert (result.writes, texts(site)) == ([("reconcile", {"text": "Done."})], ["Done."])


@pytest.mark.parametrize(
    ("agent", "fault"),
    [
        ({"function": "onw"}, "unknown function 'onw'; did you mean 'own'?"),
        ({"function": "look"}, "look is a skill; a `function` must have @skill.agent"),
        ({"goal": "Go.", "skills": ["own"]}, "own is a @skill.agent, so name it as"),
        ({"function": "own", "role": "An SRE."}, "move `role` to `goal`"),
        ({"function": "own:own"}, "only the function's name"),
        ({"function": "own", "reuse": "1h"}, "remove `reuse`"),
        ({"function": "needy"}, "is given only `ctx`; take 'service' from ctx.input"),
    ],
)
def test_check_names_a_mistake_in_a_job_with_a_function(site, agent, fault):
    write_function(site, "pass", "@skill.agent\ndef needy(service): ..." * ("needy" in str(agent)))
    site.write("jobs/job.yaml", json.dumps({"owner": "sre", "agent": agent}))
    done = site.command("matins", "check", check=False)
    assert done.returncode == 1
    assert fault in " ".join((done.stdout + done.stderr).split())


def test_a_dry_run_and_a_replay_need_a_flag_and_write_nothing(site):
    body = """
        now = ctx.step("now", time.time)
        ask(say(look(at=str(now))["saw"]))
        """
    function_job(site, body)
    site.work(site.fire())
    for command in (("run", "job", "--dry-run"), ("replay", "job")):
        assert "add --run-functions" in site.command("matins", *command, check=False).stderr

    dry = site.json("run", "job", "--dry-run", "--run-functions")
    replayed = site.json("replay", "job", "--run-functions", "--strict")

    assert [write["skill"] for write in dry["writes"]] == ["ask"]
    assert replayed["counts"] == {"same": 1}
    assert len(site.world.effects) == 1
