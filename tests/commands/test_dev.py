"""`matins init` and `matins dev`, from a folder that only its owner can enter."""

import json
import re
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import httpx2
import psutil
import pytest

from matins.embedded.servers import free_port
from matins.processes import Child
from matins_cli.demo.scripted_model import inspector
from matins_cli.dev import _changes
from tests.support.site import BIN, command
from tests.support.waiting import still_running, wait_for


class Dev:
    def __init__(self, root):
        self.root = root
        self.child = None

    def start(self):
        port = free_port()
        with (self.root / "dev.log").open("wb") as log:
            self.child = Child(
                [BIN / "matins", "dev", f"--port={port}"],
                cwd=self.root,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        self.wait_for_log("The console: ")
        socket.create_connection(("127.0.0.1", port)).close()  # Its link works once printed.
        for words in ("Ready.", "worker ready", "beat ready", "console ready"):
            self.wait_for_log(words)

    def wait_for_log(self, words):
        read = (self.root / "dev.log").read_text
        wait_for(lambda: words in read() or not self.child.alive, read, timeout=300)
        assert words in read()

    def end(self, how):
        family = psutil.Process(self.child.pid).children(recursive=True)
        assert {"postgres", "valkey-server"} <= {
            p.info["name"] for p in psutil.process_iter(["name"]) if p in family
        }
        self.child.process.send_signal(how)
        return self.child.process.wait(60), family

    def json(self, *arguments):
        return json.loads(command("matins", *arguments, "--json", cwd=self.root).stdout)


@pytest.fixture
def dev(tmp_path, model):
    model.script = inspector
    command("matins", "init", "ops", cwd=tmp_path)
    dev = Dev(tmp_path / "ops")
    for other in ("daily-report", "release"):
        (dev.root / f"jobs/{other}.yaml").unlink()
    job = dev.root / "jobs/inspection.yaml"
    job.write_text(job.read_text().replace("every: 15m", "every: 3650d"))
    yield dev
    if dev.child:
        dev.child.stop()
    shutil.rmtree((dev.root / ".matins/data").resolve(), ignore_errors=True)


def test_the_stack_works_follows_files_keeps_its_data_and_leaves_nothing(dev):
    dev.start()
    run = dev.json("run", "inspection", "--wait")
    assert run["verdict"] == "no-op"
    (link,) = re.findall(r"http://\S+/sign-in\S+", (dev.root / "dev.log").read_text())
    assert "1 no-op" in httpx2.get(link, follow_redirects=True).text
    assert "already running" in command("matins", "dev", cwd=dev.root, check=False).stderr

    (dev.root / "jobs/second.yaml").write_text("owner: me\nagent: {gaol: Look.}")
    dev.wait_for_log("did you mean 'goal'?")
    (dev.root / "jobs/second.yaml").write_text("owner: me\nagent: {goal: Look.}")
    dev.wait_for_log("created second v1")

    status, family = dev.end(signal.SIGINT)
    assert (status, still_running(family)) == (0, [])

    dev.start()
    assert dev.json("runs") == [run]
    assert [job["name"] for job in dev.json("jobs")] == ["inspection", "second"]

    _, family = dev.end(signal.SIGKILL)
    wait_for(lambda: not still_running(family), "the orphans to go")
    assert (
        "no `matins dev` is running" in command("matins", "runs", cwd=dev.root, check=False).stderr
    )


def test_a_busy_file_in_the_workspace_neither_stalls_nor_restarts_it(tmp_path):
    changes, done = _changes(tmp_path), threading.Event()

    def keep_logging():
        while not done.wait(0.1):
            (tmp_path / "some.log").write_text("a line")

    with ThreadPoolExecutor() as threads:
        threads.submit(keep_logging)
        try:
            assert threads.submit(list, islice(changes, 2)).result(30) == [True, False]
        finally:
            done.set()
