"""What the demo runs on: servers, the starter workspace, a beat, two workers and a model."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from matins.app_context import AppContext
from matins.db.execution import lookups
from matins.db.execution.runs import Run
from matins.definitions.config import CONFIG_FILE, Model
from matins.embedded.scratch import scratch, server_folder, servers
from matins.errors import MatinsError
from matins.processes import Child
from matins.settings import load_settings
from matins.testing.model import ScriptedModel
from matins_cli.demo.inbox import Inbox
from matins_cli.demo.sample import SampleService
from matins_cli.demo.scripted_model import inspector
from matins_cli.scaffold import copy_starter
from matins_cli.stack import start_service

T = TypeVar("T")

LEASE_SECONDS = 3
PERIOD = "2s"
# A small model on this machine's own cores is slow, and may ramble until it is cut short.
_PATIENCE_SECONDS = 900
_MODEL_LIMITS = {"timeout": "10m", "max_output_tokens": 1024}
_SECONDS_BETWEEN_LOOKS = 0.25


@dataclass(frozen=True)
class Node:
    child: Child
    log_file: Path

    def log(self) -> Iterator[dict[str, Any]]:
        for line in self.log_file.read_text().splitlines():
            with suppress(ValueError):
                yield json.loads(line)


@dataclass(frozen=True)
class Stage:
    app: AppContext
    service: SampleService
    inbox: Inbox
    nodes: dict[str, Node]

    def ended(self) -> list[Run]:
        """The runs that went as far as they could, oldest first.

        They are found by outcome, since a slow model's run is soon far behind skipped slots.
        """
        found = (
            run
            for outcome in ("acted", "no-op", "blocked", "failed", "waiting")
            for run in lookups.newest(self.app.db, None, 1000, lookups.Search(outcome))
        )
        return sorted(found, key=lambda run: run.created_at)

    def run_of(self, trace_id: str) -> Run:
        (run,) = lookups.newest(self.app.db, None, 1, lookups.Search(trace_id=trace_id))
        return run

    def wait_for(self, what: str, condition: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (value := condition()):
            for name, node in self.nodes.items():
                if (node.child.process.poll() or 0) > 0:
                    last = "".join(node.log_file.read_text().splitlines()[-1:])
                    raise MatinsError(f"{name} exited while the demo waited for {what}: {last}")
            if time.monotonic() > deadline:
                raise MatinsError(f"the demo waited {_PATIENCE_SECONDS} s for {what}, and gave up")
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        return value


@contextmanager
def set_stage(model: Model | None) -> Iterator[Stage]:
    with ExitStack() as stack:
        workspace = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="matins-demo-")))
        copy_starter(workspace)
        job = workspace / "jobs/inspection.yaml"
        for other in {*job.parent.iterdir()} - {job}:
            other.unlink()
        # At this pace a takeover alone would make the job overdue, so give it a deadline.
        text = job.read_text().replace("every: 15m", f"every: {PERIOD}")
        job.write_text(f"{text.replace('time: 5m', 'time: 15m')}deadline: 1h\n")
        inbox = stack.enter_context(Inbox())
        channels = {"ops": {"type": "webhook", "url": inbox.address}}
        models = {"default": {"name": model.name if model else "stand-in"} | _MODEL_LIMITS}
        config = {"models": models, "channels": channels, "notify": {"to": ["ops"]}}
        (workspace / CONFIG_FILE).write_text(json.dumps(config))

        base = load_settings().replace(
            workspace=workspace, lease_seconds=LEASE_SECONDS, log_level="info"
        )
        urls = stack.enter_context(servers(base, stack.enter_context(server_folder())))
        settings = stack.enter_context(scratch(urls, base))
        service = stack.enter_context(SampleService())
        env = {"SERVICES_URL": service.address}
        if model is None:
            scripted = stack.enter_context(ScriptedModel(inspector))
            env |= {"OPENAI_BASE_URL": scripted.url}

        nodes = {}
        for name in ("beat", "worker@one", "worker@two"):
            command = ["beat"] if name == "beat" else ["worker", f"--hostname={name}"]
            with (log_file := workspace / f"{name}.log").open("wb") as log:
                child = start_service(
                    settings, *command, env=env, stdout=log, stderr=subprocess.STDOUT
                )
            stack.callback(child.kill)
            nodes[name] = Node(child, log_file)
        yield Stage(stack.enter_context(AppContext(settings)), service, inbox, nodes)
