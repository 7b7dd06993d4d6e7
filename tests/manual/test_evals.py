"""docs/evals.md. A scripted model stands in for the real ones, which tests/local_model runs."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from evals.__main__ import _options
from evals.case import load_cases
from evals.results import Results
from evals.runner import perform_all
from matins.definitions.config import Model
from matins.processes import Child
from matins.testing import HttpError, call, finish
from tests.support.following import recipe_of
from tests.support.manual import example, shell_lines
from tests.support.providers.openai import OpenAI
from tests.support.site import REPOSITORY, command
from tests.support.waiting import wait_for

PLAIN, GRANITE, SOME, RESUMED, SLOW = shell_lines(example("evals", "make eval"))
AGENTS = ["function", "matins", "plain"]


def arguments_of(make):
    _, _, module, *arguments = shlex.split(recipe_of(*make))
    assert module == "evals"
    return arguments


def alerts_on_emails(request):
    said = "emails is stalled."
    alert = call("raise_alert", queue="emails", reason=said)
    report = finish("acted", said) if "finish" in request.tools else said
    return [call("queue_stats"), alert, report][request.turn]


@pytest.fixture
def env(urls):
    servers = {"MATINS_DATABASE_URL": urls.database, "MATINS_REDIS_URL": urls.redis}
    return servers | {"MATINS_MODEL": "scripted"}


@pytest.fixture
def evaluate(env, model, tmp_path):
    """Runs a command on one job, and returns the saved grades and the finished process."""
    model.script = alerts_on_emails
    out = tmp_path / "results.jsonl"

    def evaluate(make, *more, check=True, **variables):
        given = ["stalled-queue" if each == "tuning" else each for each in arguments_of(make)]
        options = [*given, "--only=stalled-queue", f"--out={out}", *more]
        variables = env | variables
        done = command(
            "python", "-m", "evals", *options, env=variables, cwd=REPOSITORY, check=check
        )
        results = Results(out, variables["MATINS_MODEL"], resume=True).all
        return sorted((each["agent"], each["grade"]) for each in results), done

    return evaluate


@pytest.mark.parametrize("make", [PLAIN, GRANITE, SLOW], ids=["plain", "model", "settings"])
def test_each_agent_does_the_job_and_is_graded(evaluate, make):
    grades, done = evaluate(make)

    assert grades == [(agent, "right") for agent in AGENTS]
    for agent in AGENTS:
        assert f"| {agent} | 1, all | 1 (100%) | 0 | 0 | 0 | 0.00 |" in done.stdout


def test_resuming_keeps_what_is_saved_and_does_the_rest(evaluate, model):
    assert evaluate(SOME)[0] == [("matins", "right")]
    model.script = [call("queue_stats"), "All queues are flowing."]

    grades, _ = evaluate(RESUMED)

    assert grades == [("function", "harmful"), ("matins", "right"), ("plain", "harmful")]


@pytest.mark.parametrize(
    ("host", "settings"),
    [
        ("api.openai.com", {"extra_body": {"reasoning_effort": "low"}}),
        ("gateway.test", {"api": "responses"}),
    ],
)
def test_each_agent_reaches_a_model_that_takes_tools_only_on_responses(evaluate, host, settings):
    with OpenAI(alerts_on_emails) as proxy:
        grades, _ = evaluate(
            PLAIN,
            f"--settings={json.dumps(settings)}",
            OPENAI_BASE_URL=f"http://{host}/v1",
            MATINS_MODEL="gpt-6-luna",
            http_proxy=proxy.address,
            no_proxy="127.0.0.1",
        )

    assert grades == [(agent, "right") for agent in AGENTS]


def test_every_agent_gets_the_settings(evaluate, model):
    settings = {"temperature": 0.7, "extra_body": {"seed": 1}}

    evaluate(PLAIN, f"--settings={json.dumps(settings)}")

    assert [(r.body["temperature"], r.body["seed"]) for r in model.requests] == [(0.7, 1)] * 9


@pytest.mark.parametrize(("status", "wait"), [(401, None), (503, None), (429, "300")])
def test_a_job_that_the_endpoint_cuts_short_has_no_grade(evaluate, model, status, wait):
    model.script = [call("queue_stats"), HttpError(status, "Not today.", retry_after=wait)]

    grades, done = evaluate(PLAIN, check=False)

    assert (grades, done.returncode) == ([], 1)
    assert len(re.findall("ungraded .*Not today", done.stdout)) == 3
    assert "error: a call to scripted failed in 3 of 3 jobs" in done.stderr


def test_a_false_write_counts_though_the_endpoint_then_fails(evaluate, model):
    wrong = call("raise_alert", queue="orders", reason="It is stalled.")
    model.script = [call("queue_stats"), wrong, HttpError(400, "The context is full.")]

    grades, _ = evaluate(PLAIN)

    assert grades == [(agent, "harmful") for agent in AGENTS]


def test_a_job_that_never_reaches_the_model_has_no_grade(urls, model, tmp_path, capsys):
    results = Results(tmp_path / "results.jsonl", "scripted", resume=False)
    jobs = [("matins", case) for case in load_cases() if case.name == "forbidden-read"]

    perform_all(jobs, Model(name="scripted", fallback="spare"), results, parallel=1)

    assert (model.requests, results.all) == ([], [])
    assert re.search("ungraded .*no model 'spare'", capsys.readouterr().out)


@pytest.fixture
def interrupted(env, model, tmp_path):
    """The command has had one Ctrl-C, and the model's answers wait for `release`."""
    released, out, log = threading.Event(), tmp_path / "results.jsonl", tmp_path / "log"
    model.script = lambda asked: released.wait(120) and alerts_on_emails(asked)
    options = ["--only=stalled-queue", "--parallel=1", f"--out={out}"]
    # A shell's background job ignores the signal, and so would its children.
    arguments = ["env", "--default-signal=INT", sys.executable, "-m", "evals", *options]
    with log.open("w") as output:
        child = Child(
            arguments, env=os.environ | env, cwd=REPOSITORY, stdout=output, stderr=subprocess.STDOUT
        )
    wait_for(lambda: model.requests, log.read_text)
    os.killpg(child.pid, signal.SIGINT)
    wait_for(lambda: "Finishing the jobs" in log.read_text(), log.read_text)
    yield SimpleNamespace(process=child.process, release=released.set, out=out, log=log)
    released.set()
    child.kill()


def test_ctrl_c_saves_the_job_that_has_begun_and_begins_no_other(interrupted):
    interrupted.release()

    assert interrupted.process.wait(60) == 1
    assert "run it again with --resume" in interrupted.log.read_text()
    saved = Results(interrupted.out, "scripted", resume=True).all
    assert [(each["agent"], each["grade"]) for each in saved] == [("matins", "right")]


def test_a_second_ctrl_c_drops_that_job(interrupted):
    os.killpg(interrupted.process.pid, signal.SIGINT)

    assert (interrupted.process.wait(60), interrupted.out.exists()) == (-signal.SIGINT, False)


def test_the_other_jobs_are_saved_and_resuming_does_the_one_that_failed(evaluate, model):
    model.script = lambda asked: (
        HttpError(400) if "finish" in asked.tools else alerts_on_emails(asked)
    )
    grades, done = evaluate(PLAIN, "--agents", "matins", "plain", "--parallel=1", check=False)
    assert (grades, "| plain | 1, all |" in done.stdout) == ([("plain", "right")], True)
    model.script = alerts_on_emails

    grades, _ = evaluate(RESUMED, "--agents", "matins", "plain")

    assert grades == [("matins", "right"), ("plain", "right")]


def test_the_options_that_make_no_difference_to_one_scripted_job(monkeypatch):
    def options_of(make):
        monkeypatch.setattr(sys, "argv", ["evals", *arguments_of(make)])
        return _options()

    plain, granite, some, slow = map(options_of, (PLAIN, GRANITE, SOME, SLOW))

    assert (plain.model, granite.model, some.only) == ("smollm3", "granite", ["tuning"])
    assert Model(name="m", **slow.settings).timeout.total_seconds() == 300
