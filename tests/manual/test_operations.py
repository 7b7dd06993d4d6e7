"""docs/operations.md. The console and Flower listen on free ports of loopback."""

import json
import re
from contextlib import ExitStack

import pytest

from matins.embedded.servers import free_port
from matins.operations.overview import show_fleet
from matins.settings import Settings
from matins.testing import call, finish
from tests.support.manual import PAGES, example, shell_lines
from tests.support.nodes import LocalProcess
from tests.support.waiting import answer, wait_for

PAGE = PAGES["operations"].read_text()


@pytest.fixture
def serve(site):
    """Starts commands together, and waits until each has logged its words."""
    with ExitStack() as stack:

        def serve(*commands):
            started = [
                LocalProcess(f"service{number}", words, site.settings, ready)
                for number, (words, ready) in enumerate(commands)
            ]
            for process in started:
                stack.callback(process.teardown)
            assert all(process.ready() for process in started)

        yield serve


def test_the_commands_start_a_fleet_that_runs_a_job_and_passes_doctor(site, serve):
    site.config(models={"default": {"name": "small"}})
    job = {"owner": "sre@example.com", "steps": [{"id": "check", "rule": True}]}
    site.write("jobs/job.yaml", json.dumps(job | {"triggers": [{"every": "1s", "grace": "1h"}]}))
    site.model.script = lambda asked: "Done." if asked.turn else call(asked.tools[0])
    block = example("operations", "start a fleet").replace("&&", "\n")
    migrate, apply, worker, beat, console, doctor = shell_lines(block)
    port = free_port()

    site.command(*migrate)
    site.command(*apply)
    serve(
        (worker, "worker ready"),
        (beat, "beat ready"),
        ([*console, f"--port={port}"], "console ready"),
    )

    wait_for(lambda: any(run.verdict == "no-op" for run in site.runs()))
    assert answer(f"http://127.0.0.1:{port}/readyz").status_code == 200
    passed = set(re.findall(r"^ok +(\w+)", site.command(*doctor).stdout, re.M))
    assert passed >= {"database", "redis", "broker", "workers", "beat", "model"}


def test_a_worker_takes_its_lanes_from_the_file(site, serve):
    site.write("matins.yaml", example("operations", "matins.yaml"))
    site.write(
        "skills/own_process.py",
        """
        import os
        from matins import skill

        @skill.read
        def is_in_the_background() -> bool:
            return os.sched_getscheduler(0) == os.SCHED_BATCH
        """,
    )
    site.job(lane="reports", steps=[{"id": "look", "skill": "is_in_the_background"}])

    site.command("matins", "apply")
    serve((["matins", "worker"], "worker ready"))

    assert site.wait(site.fire()).output is True
    lanes = {each["lane"]: each["slots"] for each in show_fleet(site.app)["lanes"]}
    assert lanes == {"realtime": 16, "default": 32, "batch": 8, "reports": 4}


def test_celerys_commands_fire_a_job_and_show_its_run(site, serve):
    site.job(lane="batch")
    site.model.script = [call("look"), finish("no-op")]
    gate, port = site.world.hold("look"), free_port()
    block = example("operations", "celery").replace("JOB", "job")
    worker, beat, inspect, trigger, result, flower = shell_lines(block)
    flower += ["--address=127.0.0.1", f"--port={port}", "--basic-auth=a:b"]
    serve((worker, "worker ready"), (beat, "beat ready"), (flower, ""))

    task = site.command(*trigger).stdout.strip()
    gate.wait_until_reached()

    (run,) = site.runs()
    assert site.command(*result[:-1], task).stdout.strip() == run.id
    assert run.id in site.command(*inspect, "--timeout=3").stdout
    gate.open()
    assert (site.wait(run).verdict, run.key) == ("no-op", "K")
    workers = f"http://127.0.0.1:{port}/api/workers?refresh=1"
    wait_for(lambda: (seen := answer(workers, auth=("a", "b"))) and "matins.execute" in seen.text)


def test_every_setting_is_on_the_page():
    documented = set(re.findall(r"MATINS_(\w+)", PAGE))

    assert documented == {name.upper() for name in Settings.model_fields} | {"OPERATOR", "SECRETS"}


def test_every_field_of_a_runs_json_is_on_the_page(site):
    site.job()

    shown = site.json("show", site.run([finish("no-op")]).id)

    assert shown.keys() - set(re.findall(r"`(\w+)`", PAGE)) == set()
