"""Following a page of the manual as its reader would."""

import json
import os
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from matins.processes import Child
from matins_cli.demo.sample import SampleService
from tests.support.manual import shell_lines, steady
from tests.support.nodes import ConsoleNode
from tests.support.site import BIN, REPOSITORY
from tests.support.waiting import wait_for


class Terminal:
    """Runs a block whose last line does not end by itself."""

    def __init__(self, block, log, **options):
        *before, last = block.splitlines()
        self._log = log
        with log.open("wb") as output:
            script = "\n".join([*before, f"exec {last}"])
            self.child = Child(["bash", "-ec", script], stdout=output, stderr=output, **options)

    @property
    def text(self):
        return self._log.read_text()

    def shows(self, words, timeout=300):
        def printed():
            return steady(words) in steady(self.text)

        wait_for(lambda: printed() or not self.child.alive, lambda: self.text, timeout=timeout)
        assert printed(), self.text

    def interrupt(self):
        self.child.stop(signal.SIGINT, patience=60)


def type_in(site, block):
    """What each `matins` command of the block prints."""
    return [site.command(*words).stdout for words in shell_lines(block)]


def bash(block, cwd=None, timeout=120, **variables):
    direct = ",".join(filter(None, (os.environ.get("no_proxy"), "127.0.0.1", "localhost")))
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "no_proxy": direct} | variables
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    shell = Child(["bash", "-ec", block], env=env, cwd=cwd, **output)
    try:
        printed, errors = shell.process.communicate(timeout=timeout)
    finally:
        status = shell.kill()
    assert status == 0, printed + errors
    return printed


def play_programs(site, monkeypatch, *names):
    """Puts stand-ins for these on the PATH, and returns a function that lists their arguments.

    Each prints its own command line.
    """
    for name in names:
        site.write(f"bin/{name}", f'#!/bin/sh\necho "$*" >> programs.log\necho {name} "$*"\n')
        (site.root / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{site.root / 'bin'}:{os.environ['PATH']}")
    return lambda: (site.root / "programs.log").read_text().splitlines()


def passes_check(site, job):
    """`matins check` has nothing to say of the job, and an editor's schema takes its file."""
    checked = site.command("matins", "check")
    schema = Draft202012Validator(json.loads(site.command("matins", "schema").stdout))
    schema.validate(YAML(typ="safe").load(site.root / f"jobs/{job}.yaml"))
    return f"{job}.yaml" not in checked.stderr


def recipe_of(*make):
    """The commands that this `make` would run, once Matins is installed. It runs none."""
    dry_run = [*make, "--dry-run", "--no-print-directory", "--assume-old=.venv/installed"]
    return subprocess.check_output(dry_run, cwd=REPOSITORY, text=True)


@contextmanager
def console_url(site):
    console = ConsoleNode.start(site.settings, "console")
    try:
        assert console.ready()
        yield console.url
    finally:
        console.teardown()


@contextmanager
def worker_running(site):
    """For a command that waits for its runs."""
    stopping = threading.Event()

    def work():
        while not stopping.wait(0.02):
            for run in site.runs():
                if run.state == "queued" and run.holds_lock:
                    site.work(run)

    with ThreadPoolExecutor() as threads:
        working = threads.submit(work)
        try:
            yield
        finally:
            stopping.set()
        working.result()


@contextmanager
def starter_skills(site, monkeypatch):
    """Yields the sample service that they call."""
    for name in ("_api.py", "services.py", "tickets.py"):
        shutil.copy(REPOSITORY / "skills" / name, site.root / "skills")
    with SampleService() as service:
        monkeypatch.setenv("SERVICES_URL", service.address)
        yield service
