"""One test's workspace, database, model and world."""

import io
import json
import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

from matins.app_context import AppContext
from matins.db.execution import events, lookups, runs, steps, writes
from matins.db.execution.test_helpers import skip_waits
from matins.db.registry.selection import Selector
from matins.definitions.job_files import load_jobs
from matins.maintenance import recovery
from matins.maintenance.outbox_dispatcher import OutboxDispatcher
from matins.operations import controls
from matins.operations.revisions.apply import apply_jobs
from matins.runs.admission import fire
from matins.runs.firing import Firing
from matins.testing.crashes import Crash, CrashingWorker, CrashPlan
from matins.testing.driving import drive
from matins_cli.main import main
from matins_worker.write_back import call_with_progress
from tests.support.programs import run_program
from tests.support.waiting import wait_for

BIN = Path(sys.executable).parent
REPOSITORY = Path(__file__).parents[2]


def command(*arguments, env=None, cwd=None, check=True, timeout=120):
    program, *rest = arguments
    env = os.environ | (env or {})
    return run_program([BIN / program, *rest], check=check, timeout=timeout, env=env, cwd=cwd)


def _matins_here(*arguments, env, check=True):
    status, out, err = 0, io.StringIO(), io.StringIO()
    with patch.dict(os.environ, env), patch.object(sys, "argv", list(arguments)):
        try:
            with redirect_stdout(out), redirect_stderr(err):
                main()
        except SystemExit as exit:
            status = exit.code
    assert not check or status == 0, out.getvalue() + err.getvalue()
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


class Site:
    def __init__(self, settings, model, world):
        self.settings = settings
        self.model = model
        self.world = world
        self.root = settings.root
        self.app = AppContext(settings)
        self.db = self.app.db
        for folder in ("jobs", "skills"):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(__file__).with_name("probes.py"), self.root / "skills")

    def close(self):
        if "worker" in vars(self):
            self.worker.close()
        self.app.close()

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(textwrap.dedent(text))

    def job(self, name="job", agent=None, **fields):
        spec = {"owner": "sre@example.com"} | fields
        if "steps" not in fields:
            spec["agent"] = {"goal": "Do the job.", "skills": ["*"]} | (agent or {})
        self.write(f"jobs/{name}.yaml", json.dumps(spec))
        return self.apply()

    def config(self, **fields):
        self.write("matins.yaml", json.dumps(fields))

    def deliver(self):
        """Send all that is due, as maintenance would."""
        dispatcher = OutboxDispatcher(
            self.app, lambda *to: call_with_progress(self.app, self.worker.library, *to)
        )
        wait([*dispatcher.dispatch(), *dispatcher.write_back()])
        dispatcher.stop()

    def apply(self):
        files, problems = load_jobs(self.settings)
        assert problems == []
        return apply_jobs(self.app, files, by="test")

    def fire(self, job="job", **fields):
        return fire(self.app, job, Firing(**{"trigger": "manual"} | fields))

    def flip(self, how, job, **options):
        return controls.flip(self.app, how, Selector(job), **options)

    def get(self, run):
        return runs.get(self.db, run.id)

    def runs(self, job=None):
        """Oldest first."""
        return lookups.newest(self.db, job and [job], 10_000)[::-1]

    def steps(self, run):
        return steps.of_run(self.db, run.id)

    def writes(self, run):
        return writes.of_run(self.db, run.id)

    def events(self, run, kind=None):
        return [event for event in events.of_run(self.db, run.id) if kind in (None, event.kind)]

    def wait(self, run, *states):
        """The run, once it is in one of these states, or else has come to rest."""
        states = states or ("done", "failed", "waiting", "cancelled", "skipped")
        return wait_for(
            lambda: (now := self.get(run)).state in states and now,
            lambda: f"{states}; the run is {self.get(run)}",
        )

    def command(self, *arguments, **options):
        """`matins` runs in this process, to save its imports, unless it sets up logging."""
        here = arguments[0] == "matins" and arguments[1] not in ("worker", "skills")
        run = _matins_here if here else command
        return run(*arguments, env=self.settings.environment(), **options)

    def json(self, *arguments):
        return json.loads(self.command("matins", *arguments, "--json").stdout)

    @cached_property
    def worker(self):
        """In this process, for tests that are about the engine and not about processes."""
        return CrashingWorker(self.app, "here")

    def claim(self, run, after=None, during=None):
        """Give the run to the worker once."""
        self.worker.plan = CrashPlan(after, during)
        with suppress(Crash):
            self.worker.perform(run.id)
        return self.get(run)

    def pass_time(self, run):
        skip_waits(self.db, run.id)
        recovery.rescue_expired(self.app)
        return self.get(run)

    def work(self, run):
        """Take the run as far as it goes, skipping its waits."""
        self.worker.plan = CrashPlan()
        return drive(self.worker, run.id)

    @contextmanager
    def working_on(self, run):
        """In another thread, which the end of the block waits for."""
        with ThreadPoolExecutor() as threads:
            work = threads.submit(self.work, run)
            yield
            work.result()

    def run(self, script, job="job", **fields):
        self.model.script = script
        return self.work(self.fire(job, **fields))
