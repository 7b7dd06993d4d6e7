"""Runs jobs on the real engine, skill hosts and Postgres, with no worker or beat to start."""

import atexit
import functools
import os
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from matins.app_context import AppContext
from matins.db.clock import set_clock
from matins.db.execution import files, steps
from matins.db.execution.steps import Step
from matins.db.registry.selection import Selector
from matins.db.system import outbox
from matins.db.workflow import externals, items, stages
from matins.definitions.config import NEVER_OPENS, Config, Model, Price, Routes
from matins.durations import parse_duration
from matins.embedded.scratch import Urls, scratch, server_folder, servers
from matins.logs import mask_unconfigured_logs
from matins.maintenance.timers import fire_timers
from matins.operations.findings import acknowledge, list_findings
from matins.operations.memory import read_memory
from matins.operations.revisions.apply import apply_jobs
from matins.runs import approvals, callbacks
from matins.runs.admission import fire
from matins.runs.firing import Firing
from matins.settings import load_settings
from matins.testing.crashes import CrashingWorker, CrashPlan
from matins.testing.driving import drive
from matins.testing.model import Request, Script, ScriptedModel
from matins_worker.check import check_workspace

_NOT_ITS_OWN = ("progress", "finding")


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
    findings: list[dict[str, Any]]  # The job's unresolved ones, as `matins findings` has them.
    reused: str | None
    files: dict[str, bytes] = field(repr=False)  # By name.
    outputs: dict[str, Any] = field(repr=False)  # By step.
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
        self,
        workspace: str | os.PathLike[str] = ".",
        *,
        mcp: Mapping[str, Any] | None = None,
        skills: Mapping[str, Any] | None = None,
        vars: Mapping[str, Any] | None = None,
    ) -> None:
        """`mcp` and `skills` are written as in matins.yaml, for a job that needs them.
        `vars` take the place of the ones there, which are all that is read of that file.
        """
        self._vars = vars
        self._sources = Config.model_validate({"mcp": mcp, "skills": skills})
        self._base = load_settings().replace(
            workspace=Path(workspace).resolve(), console_url="http://console.invalid"
        )

    def __enter__(self) -> Self:
        mask_unconfigured_logs()
        with ExitStack() as stack:
            self._model = stack.enter_context(ScriptedModel())
            # A test must need no secret, and reach no real service.
            jobs = check_workspace(
                self._base, instead_of_config=self._sources, shared_vars=self._vars
            ).sound_jobs()
            free = Price(input=0, output=0)
            scripted = Model(name="scripted", base_url=self._model.url, price=free)
            models = {
                name: scripted for f in jobs for job in f.jobs.values() for name in job.models
            }
            config = Config(
                models=models,
                mcp=self._sources.mcp,
                skills=self._sources.skills,
                breaker=NEVER_OPENS,
                notify=Routes(to=["nowhere"]),
            )
            settings = stack.enter_context(scratch(shared_servers(), self._base, own_clock=True))
            self._app = stack.enter_context(AppContext(settings, config))
            apply_jobs(self._app, jobs, by="sandbox")
            self._worker = stack.enter_context(closing(CrashingWorker(self._app, "sandbox")))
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
        run = fire(self._app, job, firing)
        return self._drive(run.id, script, CrashPlan(crash_after, crash_during))

    def approve(
        self, run: Result, step: str | None = None, *, by: str = "tester", **answer: Any
    ) -> Result:
        """Answer the run's question and take it on. It takes `comment`, `output` and `choice`."""
        return self._answer(run, step, approved=True, by=by, **answer)

    def reject(
        self,
        run: Result,
        step: str | None = None,
        *,
        by: str = "tester",
        comment: str | None = None,
    ) -> Result:
        return self._answer(run, step, approved=False, by=by, comment=comment)

    def call_back(self, run: Result, body: Any) -> Result:
        """Send the callback that the run has waited longest for, and take it on."""
        if not (waits := externals.awaited(self._app.db, run.id)):
            raise AssertionError(f"the run expects no callback: {run.headline}")
        callbacks.receive(self._app, waits[0], body)
        return self._drive(run.id, self._model.script, CrashPlan())

    def findings(self, job: str | None = None, *, all: bool = False) -> list[dict[str, Any]]:
        """As `matins findings --json` lists them."""
        return list_findings(self._app, Selector(job or None), resolved_too=all)

    def ack(self, finding: Mapping[str, Any], *, resolve: bool = False, by: str = "tester") -> None:
        acknowledge(self._app, finding["id"], resolve=resolve, by=by)

    def advance(self, duration: str) -> list[str]:
        """Move the clock on. Returns the reminders and escalations that fall due by then."""
        db = self._app.db
        before = outbox.last_serial(db)
        set_clock(db, db.now() + parse_duration(duration))
        fire_timers(self._app)
        return list({each.message: each.text for each in outbox.added_since(db, before)}.values())

    def _answer(self, run: Result, step: str | None, **answer: Any) -> Result:
        approvals.answer_run(self._app, run.id, step, **answer)
        return self._drive(run.id, self._model.script, CrashPlan())

    def _drive(self, run_id: str, script: Script, crashes: CrashPlan) -> Result:
        db = self._app.db
        self._model.script, self._model.requests = script, []
        self._worker.plan = crashes
        run = drive(self._worker, run_id)
        for when, name in crashes.pending.items():
            raise AssertionError(f"crash_{when}={name!r}, but the run never got to that step")
        found = stages.of_run(db, run_id)
        children = [child.id for child in items.listed(db, [s.id for s in found]) if child.id]
        journals = (steps.of_run(db, id) for id in (run_id, *children))
        sent = (m for m in outbox.of_run(db, run_id) if m.body["event"] not in _NOT_ITS_OWN)
        return Result(
            *(run.id, run.state, run.verdict, run.reason, run.headline, run.details, run.attempts),
            output=run.output,
            memory=read_memory(self._app, run.job).value,
            messages=list({each.message: each.text for each in sent}.values()),
            findings=self.findings(run.job),
            reused=run.reused,
            files={file.name: files.content(db, file.id) for file in files.of_run(db, run)},
            outputs={s.step: s.output for s in found if s.state == "done" and not s.superseded},
            steps=steps.interleaved(*journals),
            requests=self._model.requests,
        )
