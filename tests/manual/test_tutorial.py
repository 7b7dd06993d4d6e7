"""The tutorial, followed block by block against a real `matins dev`."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack

import httpx2
import pytest

from matins.embedded.servers import free_port
from matins.testing import call, finish
from tests.support.following import Terminal
from tests.support.manual import example, steady
from tests.support.providers.openai import OpenAI
from tests.support.site import BIN
from tests.support.waiting import wait_for


class Reader:
    """Types each block as it stands, but for the words in `fills`."""

    def __init__(self, home, terminals):
        self.home, self.root, self._terminals = home, home / "ops", terminals
        self.env = os.environ | {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "MATINS_OPERATOR": "you@laptop",
        }
        self.inbox_port = free_port()
        self.fills = {
            "~/ops": str(self.root),
            "matins dev": f"matins dev --port {free_port()}",
            "8471": str(self.inbox_port),
            "every: 1h": "every: 3650d",  # No clock may fire among the reader's own runs.
            "Every 1h": "Every 3650d",
        }

    def filled(self, block):
        for old, new in self.fills.items():
            block = block.replace(old, new)
        return block

    def save(self, path, block):
        (self.root / path).write_text(self.filled(block))

    def type(self, block, **env):
        done = subprocess.run(
            ["bash", "-ec", self.filled(block)],
            cwd=self.root if self.root.exists() else self.home,
            env=self.env | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout
        return done.stdout

    def leave_running(self, block, name):
        terminal = Terminal(self.filled(block), self.home / name, cwd=self.root, env=self.env)
        self._terminals.callback(terminal.interrupt)
        return terminal


@pytest.fixture
def reader(tmp_path):
    with ExitStack() as terminals:
        yield Reader(tmp_path, terminals)
    shutil.rmtree((tmp_path / "ops/.matins/data").resolve(), ignore_errors=True)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start(reader):
    reader.type(example("tutorial", "make a workspace"))
    dev = reader.leave_running(example("tutorial", "start"), "dev.log")
    for line in example("tutorial", "started").splitlines():
        dev.shows(line)
    return dev


def open_the_inbox(reader):
    reader.save("inbox.py", example("tutorial", "inbox.py"))
    inbox = reader.leave_running(example("tutorial", "start the inbox"), "inbox.log")
    wait_for(lambda: listening(reader.inbox_port), lambda: inbox.text)
    reader.save("matins.yaml", example("tutorial", "matins.yaml"))
    reader.type(example("tutorial", "test the channel"))
    inbox.shows(example("tutorial", "the test message"))
    return inbox


def break_and_fix_a_service(reader, dev, inbox):
    reader.save("jobs/health.yaml", example("tutorial", "jobs/health.yaml"))
    dev.shows("created health v1")
    first = reader.type(example("tutorial", "run it"))
    assert steady(first) == steady(example("tutorial", "all clear"))

    (sample,) = re.findall(r"POST (\S+)/break", dev.text)
    reader.fills["http://127.0.0.1:36711"] = sample
    reader.type(example("tutorial", "break it"))
    inbox.shows(example("tutorial", "the alert"))
    listed = reader.type(example("tutorial", "list findings"))
    assert steady(listed) == steady(example("tutorial", "findings"))
    (link,) = re.findall(r"The console: (\S+)", dev.text)
    assert "payments fails 42%" in httpx2.get(link, follow_redirects=True).text

    reader.type(example("tutorial", "fix it"), SAMPLE=sample)
    inbox.shows(example("tutorial", "the recovery"))
    assert inbox.text.count("health · no-op") == 2


def kill_a_worker(reader, dev):
    reader.save("skills/drill.py", example("tutorial", "skills/drill.py"))
    reader.save("jobs/drill.yaml", example("tutorial", "jobs/drill.yaml"))
    dev.shows("created drill v1")
    reader.fills["RUN"] = reader.type(example("tutorial", "start the drill"))[:6]

    def once_waiting():
        shown = reader.type(example("tutorial", "show the run"))
        return "wait, skill: running" in shown and shown

    timeline = wait_for(once_waiting)
    assert steady(timeline).endswith(steady(example("tutorial", "before the kill")))
    (reader.fills["PID"],) = re.findall(r"matins-(\d+)@", timeline)
    reader.type(example("tutorial", "kill the worker"))
    dev.shows(example("tutorial", "the worker is dead"))

    finished = reader.type(example("tutorial", "finish the drill"))
    assert steady(finished) == steady(example("tutorial", "one write"))
    assert "attempt 2" in reader.type(example("tutorial", "show the run"))


def write_and_test_an_agent(reader, dev, urls):
    reader.save("skills/disk.py", example("tutorial", "skills/disk.py"))
    reader.save("jobs/disks.yaml", example("tutorial", "jobs/disks.yaml"))
    dev.shows("created disks v1")
    checked = reader.type(example("tutorial", "check"))
    assert checked == reader.filled(example("tutorial", "checked"))

    reader.save("test_disks.py", example("tutorial", "test_disks.py"))
    servers = {"MATINS_DATABASE_URL": urls.database, "MATINS_REDIS_URL": urls.redis}
    tested = reader.type(example("tutorial", "test"), **servers)
    assert steady(example("tutorial", "tested")) in steady(tested)
    assert (reader.root / "alerts.txt").read_text() == "/ Rotate the logs.\n"


def run_it_on_a_model(reader, dev):
    reads = [call("disk_usage", path="/"), call("disk_usage", path="/tmp")]
    with OpenAI([reads, finish("no-op", "Both disks are under 80% full.")]) as openai:
        reader.fills |= {"YOUR_KEY": "a-made-up-key", "YOUR_URL": openai.url}
        dev.interrupt()
        reader.leave_running(example("tutorial", "start with a model"), "dev.log").shows("Ready.")

        ran = reader.type(example("tutorial", "run the agent"))

    assert steady(ran) == steady(example("tutorial", "the agent's verdict"))


def test_a_reader_sees_what_each_step_shows(reader, urls):
    """The last step's model is a local imitation of OpenAI."""
    dev = start(reader)
    inbox = open_the_inbox(reader)
    break_and_fix_a_service(reader, dev, inbox)
    kill_a_worker(reader, dev)
    write_and_test_an_agent(reader, dev, urls)
    run_it_on_a_model(reader, dev)


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_full_disk_is_told_to_a_person_on_either_of_openais_apis(site, room, api):
    site.write("skills/disk.py", example("tutorial", "skills/disk.py"))
    site.write("jobs/disks.yaml", example("tutorial", "jobs/disks.yaml"))
    site.apply()
    script = [
        [call("disk_usage", path="/"), call("disk_usage", path="/tmp")],
        call("report_full_disk", path="/", advice="Rotate the logs."),
        finish("acted", "/ is nearly full."),
    ]
    with OpenAI(script) as openai:
        model = {"name": "gpt-6-luna", "base_url": openai.url, "api": api}
        site.config(
            models={"default": model}, channels={"ops": room.channel()}, notify={"to": ["ops"]}
        )

        run = site.work(site.fire("disks"))

    site.deliver()
    assert run.verdict == "acted"
    assert (site.root / "alerts.txt").read_text() == "/ Rotate the logs.\n"
    assert room.said("headline", "writes") == [
        ("/ is nearly full.", ['`report_full_disk(path="/", advice="Rotate the logs.")`'])
    ]
