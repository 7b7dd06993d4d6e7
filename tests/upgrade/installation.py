"""One version of Matins, used only through its commands and its processes."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from matins.processes import Child
from tests.support.nodes import events_in
from tests.support.waiting import wait_for

_WHERE = """
import matins, matins_beat, matins_cli, matins_worker
for package in (matins, matins_beat, matins_cli, matins_worker):
    print(package.__file__)
"""


class Process:
    def __init__(self, command, env, log):
        self._log = log
        with log.open("wb") as output:
            self._child = Child(command, env=env, cwd=log.parent, stdout=output, stderr=output)

    def logs(self):
        return self._log.read_text()

    def runs(self, event):
        """The ids of those for which it has logged `event`."""
        return {line["run"] for line in events_in(self.logs(), event)}

    def wait_for_log(self, text):
        wait_for(lambda: text in self.logs() or not self._child.alive, f"{text!r} in {self._log}")
        assert text in self.logs(), self.logs()

    def kill(self):
        self._child.kill()

    def ask_to_stop(self):
        self._child.process.send_signal(signal.SIGTERM)

    def wait(self):
        return self._child.process.wait(60)

    def teardown(self):
        self.kill()
        print(f"--- {self._log.stem}\n{self.logs()[-10_000:]}")


class Installation:
    def __init__(self, name, bin, workspace, env):
        self.name = name
        self.hostname = f"celery@{name}"
        self._bin = bin
        self._workspace = workspace
        self._env = os.environ | env
        # It could put today's code ahead of a release's.
        self._env.pop("PYTHONPATH", None)
        self._processes = []

    def close(self):
        for process in self._processes:
            process.teardown()

    def packages(self):
        """The files that its interpreter imports, in the folder and environment of its workers."""
        return [Path(line) for line in self._run("python", "-c", _WHERE).splitlines()]

    def json(self, *arguments):
        return json.loads(self._run("matins", *arguments, "--json"))

    def fire(self, job, *keys):
        return _each(lambda key: self.json("run", job, "--key", key), keys)

    def runs(self, *job):
        """By key."""
        return {run["key"]: run for run in self.json("runs", *job, "--limit=10000")}

    def show(self, runs):
        return _each(lambda key: self.json("show", runs[key]["id"]), runs)

    def wait_for(self, outcomes):
        """Every run, once those with these keys have these verdicts, reasons or states."""
        seen = {}

        def arrived():
            runs = self.runs()
            seen.update({key: runs[key] for key in outcomes})
            for key, wanted in outcomes.items():
                run = runs[key]
                if wanted in (run["verdict"], run["reason"], run["state"]):
                    del seen[key]
                else:
                    assert not run["finished_at"], f"{key} should be {wanted}: {run}"
            return not seen and runs

        return wait_for(arrived, lambda: f"{outcomes}, but found {seen}", timeout=120)

    def worker(self, concurrency=16):
        options = [f"--hostname={self.hostname}", f"--concurrency={concurrency}"]
        return self._start("worker", *options, "--without-mingle")

    def beat(self):
        return self._start("beat")

    @contextmanager
    def taking_no_runs(self):
        """Its worker stays up, and leaves the queue to others."""
        self._control("cancel_consumer", "default")
        yield
        self._control("add_consumer", "default")

    def _control(self, *command):
        options = [f"--destination={self.hostname}", "--timeout=60"]
        self._run("celery", "-A", "matins", "control", *options, *command)

    def _start(self, role, *options):
        command = [self._bin / "celery", "-A", "matins", role, *options]
        log = self._workspace / f"{self.name}-{role}-{len(self._processes)}.log"
        self._processes.append(process := Process(command, self._env, log))
        process.wait_for_log(f"{role} ready")
        return process

    def _run(self, program, *arguments):
        done = subprocess.run(
            [self._bin / program, *arguments],
            env=self._env,
            cwd=self._workspace,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, f"{self.name} {arguments}: {done.stdout}{done.stderr}"
        return done.stdout


def _each(function, keys):
    """A command spends most of its time starting, so a few run at once."""
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(keys, pool.map(function, keys), strict=True))
