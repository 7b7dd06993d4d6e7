"""pytest-celery's nodes, around local processes instead of Docker containers."""

import json
import os
import signal as signals
from contextlib import suppress

from pytest_celery import CeleryTestContainer, CeleryTestNode, CeleryTestWorker

from tests.support.forked import Forked
from tests.support.site import BIN
from tests.support.waiting import wait_for


def events_in(log, event=None):
    lines = []
    for line in log.splitlines():
        with suppress(ValueError):
            lines.append(json.loads(line))
    return [line for line in lines if event in (None, line["event"])]


class LocalProcess(CeleryTestContainer):
    def __init__(self, name, arguments, settings, ready_prompt):
        self._name = name
        self._arguments = arguments
        self._settings = settings
        self._ready_prompt = ready_prompt
        self._log = settings.root / f"{name}.log"
        self._start()

    def _start(self):
        command = [BIN / self._arguments[0], *self._arguments[1:]]
        self.process = Forked(command, os.environ | self._settings.environment(), self._log)

    @property
    def alive(self):
        return self.process.poll() is None

    @property
    def name(self):
        return self._name

    id = name

    @property
    def status(self):
        return "running" if self.alive else "exited"

    def ready(self):
        wait_for(lambda: self._ready_prompt in self.logs() or not self.alive, self.logs)
        assert self.alive, self.logs()
        return True

    def logs(self):
        return self._log.read_text()

    def kill(self, signal="SIGKILL"):
        """The process alone, as the kernel or Kubernetes would: its children are its own affair."""
        self.process.send_signal(signals.Signals[signal])

    def reload(self):
        pass

    def restart(self, timeout=None):
        self.process.kill_group()
        self._start()
        self.ready()

    def teardown(self):
        self.process.kill_group()
        print(f"--- {self._name}\n{self.logs()[-20_000:]}")


class LocalServer(CeleryTestContainer):
    """An embedded Postgres or Valkey. `kill` is a crash, with no chance to save anything."""

    def __init__(self, server):
        self.server = server

    @property
    def name(self):
        return self.server.name

    @property
    def celeryconfig(self):
        return {"url": self.server.url, "host_url": self.server.url}

    @property
    def status(self):
        return "running" if self.server.child.alive else "exited"

    def ready(self):
        return self.server.child.alive

    def logs(self):
        return self.server.log.read_text()

    def kill(self, signal=None):
        self.server.stop(self.server.orphan_signal)

    def reload(self):
        pass

    def restart(self, timeout=None):
        self.kill()
        self.server.start()

    def teardown(self):
        self.kill()


class JsonLogs:
    def events(self, event=None):
        return events_in(self.logs(), event)

    def wait_for_event(self, event, count=1):
        wait_for(lambda: len(self.events(event)) >= count, f"{self.name()} to log {event!r}")
        return self.events(event)

    @property
    def process(self):
        return self.container.process


class WorkerNode(JsonLogs, CeleryTestWorker):
    @classmethod
    def start(cls, settings, name, *options):
        arguments = ["celery", "-A", "matins", "worker", "-n", f"celery@{name}", "--without-mingle"]
        return cls(LocalProcess(name, [*arguments, *options], settings, "worker ready"), None)

    @property
    def worker_name(self):
        return "celery"


class BeatNode(JsonLogs, CeleryTestNode):
    @classmethod
    def start(cls, settings, name):
        return cls(LocalProcess(name, ["celery", "-qA", "matins", "beat"], settings, "beat ready"))


class ConsoleNode(JsonLogs, CeleryTestNode):
    @classmethod
    def start(cls, settings, name):
        port = settings.console_url.rpartition(":")[2] if settings.console_url else 0
        arguments = ["matins", "console", f"--port={port}"]
        return cls(LocalProcess(name, arguments, settings, "console ready"))

    @property
    def url(self):
        return f"http://127.0.0.1:{self.events('console ready')[0]['port']}"
