"""The manual's lines for a local model, on llama.cpp and real weights.

Run `make test-local-model`. The demo and the tutorial's job need the model to act sensibly. The
eval's lines need only give a grade, whichever it is.
"""

import json
import os
import shlex
import shutil

import pytest

from evals.case import load_cases
from matins.embedded.servers import free_port
from tests.support.following import Terminal, bash
from tests.support.manual import example, shell_lines
from tests.support.site import REPOSITORY

PATIENCE = 3600  # The first start builds the server and converts the weights.
SERVE, *DEMO = example("providers", "a local model").splitlines()
PLAIN, GRANITE, SOME, RESUMED, SLOW = shell_lines(example("evals", "make eval"))
AGENTS = ["function", "matins", "plain"]

pytestmark = pytest.mark.skipif(
    not (shutil.which("cmake") and shutil.which("c++")), reason="needs cmake and a C++ compiler"
)


@pytest.fixture
def served(tmp_path):
    """Gives a function that puts the server's free port in place of 8080."""
    port = str(free_port())
    env = os.environ | {"ARGS": f"--port={port}"}
    terminal = Terminal(SERVE, tmp_path / "server.log", cwd=REPOSITORY, env=env)
    try:
        terminal.shows("MATINS_MODEL=smollm3", timeout=PATIENCE)
        yield lambda block: block.replace(":8080/", f":{port}/")
    finally:
        terminal.child.stop(patience=1)


def test_the_demo_opens_one_ticket(served):
    printed = bash(served("\n".join(DEMO)), cwd=REPOSITORY, timeout=PATIENCE)

    assert "Model: smollm3, a real one" in printed
    assert "tickets counted by the service itself: 1" in printed


def test_the_tutorials_agent_runs_with_the_pages_settings(served, site):
    site.write("matins.yaml", served(example("providers", "llama.cpp")))
    site.write("skills/disk.py", example("tutorial", "skills/disk.py"))
    site.write("jobs/disks.yaml", example("tutorial", "jobs/disks.yaml"))
    site.apply()

    run = site.work(site.fire("disks"))

    assert (run.state, site.model.requests) == ("done", [])
    assert "disk_usage" in site.command("matins", "show", run.id).stdout


@pytest.fixture
def evaluate(tmp_path):
    """Runs a line with more options, and returns the model, agent and job of each saved result."""
    out = tmp_path / "results.jsonl"

    def evaluate(line, *more):
        make, target, *given = line
        options = " ".join([*(given or ["ARGS="]), shlex.join([*more, f"--out={out}"])])
        bash(shlex.join([make, target, options]), cwd=REPOSITORY, timeout=PATIENCE)
        results = map(json.loads, out.read_text().splitlines())
        return sorted((each["model"], each["agent"], each["case"]) for each in results)

    return evaluate


@pytest.mark.parametrize(
    ("line", "model"),
    [(PLAIN, "smollm3"), (GRANITE, "granite"), (SLOW, "smollm3")],
    ids=["plain", "model", "settings"],
)
def test_each_agent_is_graded_on_one_job(evaluate, line, model):
    graded = evaluate(line, "--only=stalled-queue")

    assert graded == [(model, agent, "stalled-queue") for agent in AGENTS]


def test_one_agent_does_a_set_of_jobs_and_resuming_adds_to_it(evaluate):
    tuning = [("smollm3", "matins", case.name) for case in load_cases() if case.set == "tuning"]
    assert evaluate(SOME) == sorted(tuning)

    graded = evaluate(RESUMED, "--only=stalled-queue")

    assert graded == sorted({*tuning, *(("smollm3", agent, "stalled-queue") for agent in AGENTS)})
