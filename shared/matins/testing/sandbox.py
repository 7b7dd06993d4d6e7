"""Runs jobs on the real engine, skill hosts and Postgres, with no worker or beat to start."""

import atexit
import functools
import os
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from matins.embedded.scratch import Urls, scratch, server_folder, servers
from matins.fleet import Fleet
from matins.keeper.recovery import rescue_expired
from matins.runs.admission import fire
from matins.runs.firing import Firing
from matins.runs.memory import read_memory
from matins.settings import load_settings
from matins.store.execution import runs, steps
from matins.store.execution.shortcuts import skip_waits
from matins.store.execution.steps import Step
from matins.store.upkeep import outbox
from matins.testing.crashes import Crash, CrashPlan
from matins.testing.model import Request, Script, ScriptedModel
from matins.workspace.apply import apply_jobs
from matins.workspace.config import Breaker, Config, Model, Price, Routes
from matins_worker.check import check_workspace
from matins_worker.worker import Worker

_MOST_CLAIMS = 200
_NEVER_OPENS = Breaker(min_calls=10**9, in_a_row=10**9)


@dataclass(frozen=True)
class Result:
    id: str
    state: str
    verdict: str | None
    reason: str | None
    headline: str | None
    details: str | None
    attempts: int
    output: Any
    memory: dict[str, Any]  # The job's, after this run.
    messages: list[str]  # What it would have sent.
    steps: list[Step] = field(repr=False)
    requests: list[Request] = field(repr=False)

    @property
    def writes(self) -> list[tuple[str, dict[str, Any]]]:
        """The skill and arguments of each write that changed something."""
        return [(s.name, s.arguments) for s in self.steps if s.is_fresh_write]


@functools.cache
def shared_servers() -> Urls:
    """Started for the first sandbox, and kept until the process ends."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(servers(load_settings(), stack.enter_context(server_folder())))


class Sandbox:
    """A workspace's jobs in an empty database. Runs in one sandbox share their keys."""

    def __init__(
        self, workspace: str | os.PathLike[str] = ".", *, mcp: Mapping[str, Any] | None = None
    ) -> None:
        """`mcp` is written as in matins.yaml, for a job that uses a server's tools."""
        self._servers = Config.model_validate({"mcp": mcp})
        self._base = load_settings().replace(workspace=Path(workspace).resolve())

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._model = stack.enter_context(ScriptedModel())
            # matins.yaml is left unread: a test must need no secret, and reach no real service.
            files = check_workspace(self._base, instead_of_config=self._servers).sound_jobs()
            free = Price(input=0, output=0)
            scripted = Model(name="scripted", base_url=self._model.url, price=free)
            models = {file.job.agent.model: scripted for file in files if file.job.agent}
            config = Config(
                models=models,
                mcp=self._servers.mcp,
                breaker=_NEVER_OPENS,
                notify=Routes(to=["nowhere"]),
            )
            settings = stack.enter_context(scratch(shared_servers(), self._base))
            self._fleet = stack.enter_context(Fleet(settings, config))
            apply_jobs(self._fleet, files, by="sandbox")
            self._worker = stack.enter_context(closing(Worker(self._fleet, "sandbox")))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(
        self,
        job: str,
        script: Script = (),
        *,
        input: Any = None,
        key: str | None = None,
        slot: datetime | None = None,
        event: Mapping[str, Any] | None = None,
        crash_after: str | None = None,
        crash_during: str | None = None,
    ) -> Result:
        """Fire a job and take it as far as it goes. Backoffs and deadlines pass at once.

        Args:
            event: What the job's templates see as `event`, such as `{"type": "push"}`.
            crash_after: Kill the worker once this step is recorded: a skill's name, a position
                such as `agent/2`, or `model`.
            crash_during: Kill the worker once this skill has run, before anything records it.
        """
        firing = Firing(trigger="manual", input={} if input is None else input, key=key, slot=slot)
        if event is not None:
            firing = replace(firing, event={"id": firing.id, **event})
        run = fire(self._fleet, job, firing)
        return self._drive(run.id, script, CrashPlan(crash_after, crash_during))

    def _drive(self, run_id: str, script: Script, crashes: CrashPlan) -> Result:
        db = self._fleet.db
        self._model.script, self._model.requests = script, []
        self._worker.attempt_class = crashes.attempt_class()
        for _ in range(_MOST_CLAIMS):
            if (run := runs.get(db, run_id)).state not in ("queued", "running"):
                break
            skip_waits(db, run_id)
            rescue_expired(self._fleet)
            with suppress(Crash):
                self._worker.perform(run_id)
        else:
            raise AssertionError(f"the run is getting nowhere: {run.headline}")
        for when, name in crashes.pending.items():
            raise AssertionError(f"crash_{when}={name!r}, but the run never got to that step")
        return Result(
            *(run.id, run.state, run.verdict, run.reason, run.headline, run.details, run.attempts),
            output=run.output,
            memory=read_memory(self._fleet, run.job).value,
            messages=list({each.message: each.text for each in outbox.of_run(db, run_id)}.values()),
            steps=steps.of_run(db, run_id),
            requests=self._model.requests,
        )
