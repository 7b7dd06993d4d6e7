"""The runtime has the last word, even over a function that catches everything and tries again."""

import textwrap

import psutil
import pytest

from matins.maintenance import recovery
from matins.testing import HttpError, finish
from matins_worker.function import runner, skill_calls
from matins_worker.model.budget import Budget
from tests.support.flows import texts
from tests.support.functions import echo, function_job, prompts
from tests.support.waiting import still_running, wait_for


def stubborn(site, attempt, agent=None, **fields):
    loop = f"""
        open("pid", "w").write(str(os.getpid()))
        for number in range(10**6):
            try:
                {attempt}
            except BaseException:
                open("caught", "w")
        """
    function_job(site, textwrap.dedent(loop), agent, **fields)


def assert_killed(site):
    assert not psutil.pid_exists(int((site.root / "pid").read_text()))
    assert not (site.root / "caught").exists()


@pytest.mark.parametrize(
    ("attempt", "limits", "reason", "calls"),
    [
        ("say('Go.')", {"tokens": 100}, "token_limit", 1),
        ("say('Go.')", {"cost": 0.0001}, "cost_limit", 1),
        ("say('Go.')", {"turns": 3}, "turn_limit", 3),
        ("ask(str(number))", {"writes": 2}, "write_limit", 2),
        ("look()", {}, "turn_limit", 4),
    ],
)
def test_a_limit_stops_it(site, monkeypatch, attempt, limits, reason, calls):
    monkeypatch.setattr(skill_calls, "MOST_CALLS", 4)
    site.config(models={"default": {"name": "m", "price": {"input": 1, "output": 1}}})
    stubborn(site, attempt, limits=limits)
    site.model.script = lambda _: "word " * 30
    run = site.work(site.fire())
    assert (run.verdict, run.reason, len(site.steps(run))) == ("blocked", reason, calls)
    assert run.tokens <= limits.get("tokens", 1000)
    assert_killed(site)


def test_the_time_limit_stops_it_and_what_it_started(site):
    body = """
        import subprocess
        open("pid", "w").write(str(subprocess.Popen(["sleep", "600"]).pid))
        while True:
            pass
        """
    function_job(site, "pass")
    site.work(site.fire())  # So that the limit is not spent on imports.
    function_job(site, body, limits={"time": "6s"})
    run = site.work(site.fire())
    assert run.reason == "time_limit"
    pid = int((site.root / "pid").read_text())
    wait_for(lambda: not psutil.pid_exists(pid) or not still_running([psutil.Process(pid)]))


def test_a_resume_gets_no_new_turns(site):
    body = "say('Go.', model=str(time.time()))\nask()"  # Such a request never matches.
    function_job(site, body, limits={"turns": 1})
    run = site.work(site.claim(site.fire(), after="model"))
    assert (run.reason, len(prompts(site))) == ("turn_limit", 1)


def test_results_that_would_fill_the_worker_stop_it(site, monkeypatch):
    monkeypatch.setattr(skill_calls, "MOST_BYTES", 2**20)
    stubborn(site, "ctx.step('big', lambda: 'x' * 400_000)")
    run = site.work(site.fire())
    assert (len(site.steps(run)), "the limit of 1 MiB" in run.headline) == (3, True)


def test_its_failing_requests_open_no_breaker_for_another_job(site):
    site.config(breaker={"in_a_row": 2})
    function_job(site, "together(*[lambda: say('Bad.')] * 3)", limits={"attempts": 1})
    site.job("other")
    assert site.run(lambda _: HttpError(500, retry_after="9")).reason == "model_error"
    assert "open" in [each.state for each in site.worker.breakers.statuses().values()]
    site.model.script = [finish("no-op")]
    assert site.claim(site.fire("other")).verdict == "no-op"


def test_requests_that_are_refused_use_up_its_turns(site):
    stubborn(site, "client.responses.create(model='m', input='Go.', background=True)")
    assert (site.work(site.fire()).reason, prompts(site)) == ("turn_limit", [])


def test_a_reply_that_a_limit_cut_short_is_not_passed_off_as_whole(site):
    function_job(site, "ask(say('Go.'))", limits={"tokens": 100})
    message = {"message": {"content": "Delete all but"}, "finish_reason": "length"}
    run = site.run([{"choices": [message], "usage": {"prompt_tokens": 9, "completion_tokens": 80}}])
    assert (run.reason, run.tokens, texts(site)) == ("token_limit", 89, [])
    assert "A reply was cut short by the run's limit of 100 tokens" in run.headline


def test_its_own_short_limit_on_a_reply_is_kept(site):
    function_job(site, "return say('Yes or no?', max_completion_tokens=1)")
    assert site.work(site.fire()).verdict == "no-op"
    assert site.model.requests[0].body["max_tokens"] == 1


def test_a_picture_is_not_counted_by_its_bytes(site):
    body = """
        picture = {"url": "data:image/png;base64," + "A" * 900_000}
        say([{"type": "image_url", "image_url": picture}])
        """
    function_job(site, body, limits={"tokens": 20_000})
    reply = {"choices": [{"message": {"content": "A cat."}}], "usage": {"prompt_tokens": 900}}
    run = site.run([reply])
    assert run.verdict == "no-op"
    assert site.steps(run)[0].arguments["prompt"] == [{"role": "user", "content": "[image_url]"}]


def test_calls_that_do_not_fit_the_budget_together_take_turns_with_no_restart(site, monkeypatch):
    body = "reach('start')\ntogether(*[lambda: say(str(time.time()))] * 4)"
    function_job(site, body, limits={"tokens": 9000})
    gate, reserve, judged = site.world.hold("first call"), Budget.reserve, []

    def noting(*arguments):
        try:
            return reserve(*arguments)
        finally:
            judged.append(arguments)

    monkeypatch.setattr(Budget, "reserve", noting)
    site.model.script = lambda request: site.world.reach("first call") or echo(request)
    with site.working_on(run := site.fire()):
        wait_for(lambda: len(judged) == 4 and prompts(site))
        assert len(prompts(site)) == 1
        gate.open()
    assert (site.get(run).verdict, len(prompts(site)), site.world.visits["start"]) == (
        "no-op",
        4,
        1,
    )


@pytest.mark.parametrize("attempt", ["reach('busy'); ask()", "reach('busy'); time.sleep(600)"])
@pytest.mark.parametrize(("command", "state"), [("halt", "waiting"), ("cancel", "cancelled")])
def test_a_halt_or_a_cancel_stops_it(site, attempt, command, state):
    stubborn(site, attempt)
    gate = site.world.hold("busy")
    with site.working_on(run := site.fire()):
        gate.wait_until_reached()
        site.command("matins", command, "job" if command == "halt" else run.id)
        gate.open()
    assert (site.get(run).state, site.world.effects) == (state, [])
    assert_killed(site)


def test_a_reply_in_flight_at_a_halt_is_recorded_and_not_paid_for_again(site):
    function_job(site, "ask(say('Go.'))")
    gate = site.world.hold("model")
    site.model.script = lambda request: site.world.reach("model") or echo(request)
    with site.working_on(run := site.fire()):
        gate.wait_until_reached()
        site.command("matins", "halt")
        gate.open()
    assert (site.get(run).reason, texts(site)) == ("halted", [])
    site.command("matins", "unhalt")
    recovery.resume_waiting(site.app)
    assert (site.work(run).verdict, prompts(site)) == ("acted", ["Go."])


def test_an_unknown_write_stops_it(site):
    stubborn(site, "ask()")
    site.world.faults["after effect"].append("raise")
    run = site.work(site.fire())
    assert (run.state, run.reason, len(site.world.effects)) == ("waiting", "unknown_write", 1)
    assert_killed(site)


GATED = {"approval": {"skills": ["ask"]}}


def test_an_approval_holds_no_worker_and_no_host(site):
    stubborn(site, "return str(together(lambda: ask(say('a')), lambda: ask(say('b'))))", GATED)
    run = site.fire()
    for approved in range(2):
        run = site.work(run)
        assert (run.state, run.reason, run.worker) == ("waiting", "approval", None)
        assert len(site.world.effects) == approved
        assert_killed(site)
        site.command("matins", "approve", run.id)
    run = site.work(run)
    assert (run.verdict, run.attempts, sorted(texts(site))) == ("acted", 1, ["re: a", "re: b"])
    assert sorted(prompts(site)) == ["a", "b"]


@pytest.mark.parametrize(
    ("body", "ending"),
    [
        ("ask()", ("blocked", "rejected")),
        ("try:\n    ask()\nexcept SkillError as error:\n    return str(error)", ("no-op", None)),
    ],
)
def test_a_rejection_is_an_error_that_the_function_may_handle(site, body, ending):
    function_job(site, body, GATED)
    run = site.work(site.fire())
    site.command("matins", "reject", run.id, "--comment", "Not today.")
    run = site.work(run)
    assert ((run.verdict, run.reason), run.attempts, texts(site)) == (ending, 1, [])
    assert "A person refused this call, so it was not made. They said: Not today." in run.headline


def test_an_approval_covers_only_the_arguments_that_were_shown(site, monkeypatch):
    monkeypatch.setattr(runner, "_PATIENCE_SECONDS", 0)
    function_job(site, "ask(str(time.time()))", GATED)
    run = site.work(site.fire())
    site.command("matins", "approve", run.id)
    run = site.work(run)
    assert (run.reason, texts(site)) == ("diverged", [])
    assert len(site.json("show", run.id)["questions"]) == 1
