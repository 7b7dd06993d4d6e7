"""The servers and processes under test. Like Kubernetes, it starts again whatever has ended."""

import itertools
import subprocess
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

from matins.app_context import AppContext
from matins.db.schema import migrate
from matins.definitions.job_files import load_jobs
from matins.embedded.scratch import server_folder
from matins.embedded.servers import Postgres, Valkey, free_port
from matins.operations.revisions.apply import apply_jobs
from matins.settings import Settings
from matins_cli.stack import start_service
from tests.chaos import workspace
from tests.support.waiting import wait_for

LEASE = 3


class Service:
    """One place for a process. Each process that fills it has a name of its own."""

    _numbers = itertools.count(1)

    def __init__(self, stack, role, *options):
        self.role = role
        self.busy = threading.Lock()  # While a fault has it.
        self.doomed = False
        self._stack, self._options = stack, options
        self.start()

    def start(self):
        self.name, self.doomed = f"{self.role}{next(self._numbers)}", False
        self.log = self._stack.logs / f"{self.name}.log"
        with self.log.open("wb") as log:
            self.child = start_service(
                self._stack.settings,
                *(self.role, *self._options),
                env=self._stack.env | {"PROCESS": self.name},
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    @property
    def ready(self):
        with self.log.open() as log:
            return f"{self.role} ready" in log.read(50_000)


class Stack(ExitStack):
    def __init__(self, receiver, logs, roles, env=None, lease=LEASE):
        super().__init__()
        self.logs = logs
        self.env = {"RECEIVER": receiver.address.removeprefix("http://")} | (env or {})
        self.env["ROGUE_TOKEN"] = workspace.ROGUE_TOKEN
        self.crashes = []
        self._receiver, self._roles, self._lease = receiver, roles, lease
        self._stopping = threading.Event()

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self._set_up()
            undo.pop_all()
        return self

    def _set_up(self):
        folder = self.enter_context(server_folder())
        self.postgres = self.enter_context(Postgres(folder / "postgres"))
        self.valkey = self.enter_context(Valkey(folder / "valkey"))
        root = Path(self.enter_context(tempfile.TemporaryDirectory()))
        workspace.write(root, self._receiver.address)
        port = free_port()
        self.settings = Settings(
            workspace=root,
            database_url=self.postgres.url,
            redis_url=self.valkey.url,
            broker_url=self.valkey.url,
            lease_seconds=self._lease,
            skill_memory=256 << 20,
            console_url=f"http://127.0.0.1:{port}",
            link_secret="the secret that signs links",
        )
        migrate(self.settings)
        self.app = self.enter_context(AppContext(self.settings))
        options = {"console": [f"--port={port}"]}
        self.services = [Service(self, role, *options.get(role, ())) for role in self._roles]
        self.callback(lambda: [service.child.kill() for service in self.services])
        wait_for(lambda: all(service.ready for service in self.services), "the fleet to start")
        (supervisor := threading.Thread(target=self._supervise)).start()
        self.callback(supervisor.join)
        self.callback(self._stopping.set)

    def apply(self, without=()):
        files, problems = load_jobs(self.settings)
        assert problems == []
        apply_jobs(self.app, [file for file in files if file.name not in without], by="chaos")

    def _supervise(self):
        while not self._stopping.wait(0.2):
            for service in (each for each in self.services if not each.child.alive):
                status = service.child.kill()
                # One that starts while Postgres is down exits, as it should.
                if service.ready and not service.doomed:
                    self.crashes.append(f"{service.name} exited with status {status}")
                service.start()
