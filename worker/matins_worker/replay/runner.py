"""Somewhere to run the job file on disk that shares nothing with the fleet."""

import secrets
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from matins.app_context import AppContext
from matins.db.execution import lanes, leases, runs
from matins.db.execution.leases import Claimed
from matins.db.execution.runs import NewRun, Run
from matins.db.execution.steps import NewStep
from matins.db.registry import jobs
from matins.db.registry.jobs import Version
from matins.db.workflow import items
from matins.definitions.config import NEVER_OPENS, Config, DailyLimits, load_config
from matins.definitions.job import Job
from matins.definitions.job_file import JobFile
from matins.definitions.job_files import file_of
from matins.definitions.lanes import is_routed
from matins.definitions.templates import render
from matins.embedded.scratch import Urls, scratch, server_folder, servers
from matins.errors import MatinsError, suggest
from matins.maintenance.recovery import resume_waiting
from matins.outcome import DIVERGED, Outcome
from matins.runs import family
from matins.runs.names import firing_names, run_names
from matins.runs.transitions import changing, release
from matins.settings import Settings
from matins_worker.check import check_workspace
from matins_worker.claim import Claim
from matins_worker.journal import Journal
from matins_worker.model.interface import Models, Request
from matins_worker.model.replies import Message
from matins_worker.replay.cases import Case
from matins_worker.replay.records import Record, record_of
from matins_worker.replay.simulated_tools import Simulation
from matins_worker.runtime import Runtime
from matins_worker.worker import Worker

_NO_LIMIT = 10**15


def job_on_disk(settings: Settings, name: str) -> JobFile:
    files = check_workspace(settings).sound_jobs()
    if not (file := file_of(files, name)):
        hint = suggest(name, (each for file in files for each in file.jobs))
        raise MatinsError(f"there is no file for the job {name!r} in jobs/; {hint}")
    if name not in file.jobs:
        raise jobs.name_one_of(name, file.instances)
    return file.only(name)


class Runner(Worker):
    """A worker that executes only simulations. `simulate` may be called from several threads."""

    def __init__(self, app: AppContext, version: Version) -> None:
        super().__init__(app, "replay")
        self._version = version
        self._simulations: dict[str, Simulation] = {}

    def assemble(self, run: Claimed, asked_at: float) -> Runtime:
        simulation = self._simulations[run.root_id]
        claim = _ClaimAsThen(self.app, run, asked_at, self.draining)
        claim.case = simulation.case
        journal = Journal(claim)
        models = self.models_for(claim, journal)
        tools = simulation.tools(self.skills_for(claim, journal), models)
        return Runtime(claim, journal, _NotingPrompts(models, simulation.prompts), tools)

    def lock_and_key(self, case: Case) -> tuple[str, str]:
        """Those that a real run would have. Raises TemplateError."""
        job, names = self._version.job, firing_names(self._version, self._draft(case))
        key = _key(job, case, names)
        lock = render("lock", job.lock, names | {"key": key}).strip() if job.lock else None
        return lock or self._version.name, key

    def simulate(self, simulation: Simulation) -> Record:
        db, new = self.app.db, self._draft(simulation.case)
        self._simulations[new.id] = simulation
        with db.transaction() as tx:
            runs.insert(tx, new)
        while not (run := runs.get(db, new.id)).finished_at and not self.draining.is_set():
            related = [run, *items.live_children(db, run.id)]
            due = [each for each in related if each.state == "queued" and each.ready_at <= db.now()]
            for each in due:
                self.perform(each.id)
            if run.reason == "approval":  # For an answer that is not on record.
                self._end_as_diverged(run)
            elif not due:  # A model has asked for time.
                self.draining.wait(0.1)
                resume_waiting(self.app)
        del self._simulations[new.id]
        return record_of(db, run)

    def _end_as_diverged(self, run: Run) -> None:
        """Only a run that a worker has can be given a verdict."""
        with changing(self.app, run) as (tx, _):
            family.wake(tx, run.id, "No answer will come.")
        with changing(self.app, run) as (tx, _):
            if claimed := leases.claim(tx, run.id, self.name, self._lease):
                release(tx, self.app, claimed, Outcome.blocked(DIVERGED, str(run.headline)))

    def stop(self) -> None:
        """Each `simulate` returns before its next call."""
        self.draining.set()

    def _draft(self, case: Case) -> NewRun:
        job, id = self._version.job, str(uuid.uuid4())
        day = (case.slot or case.now).astimezone(job.zone).date()
        # Its own key and lock name, so that no case is another's repeat, or waits for it.
        return NewRun(
            id=id,
            job=self._version.name,
            version=self._version.number,
            key=id,
            lock_name=id,
            holds_lock=True,
            trigger="manual",
            slot=case.slot,
            input=case.input,
            event=case.event,
            lane="default" if is_routed(job.lane) else job.lane,
            trace_id=secrets.token_hex(16),
            missed_slots=None,
            window_start=None,
            business_date=job.calendar.moved(day, job.business_date),
            created_at=case.now,
            ready_at=self.app.db.now(),
            max_attempts=job.limits.attempts,
            time_left=job.limits.time,
        )


class _ClaimAsThen(Claim):
    """The scratch run's own key, memory and window are not those of the run that it plays."""

    case: Case

    def names(self) -> dict[str, Any]:
        case = self.case
        as_then = replace(
            self.root,
            memory=case.memory,
            window_start=case.window_start,
            open_findings=case.open_findings,
        )
        names: dict[str, Any] = run_names(self.version, as_then) | {"steps": {}}
        return names | {"key": _key(self.version.job, case, names)}


def _key(job: Job, case: Case, names: dict[str, Any]) -> str:
    key = case.key or (job.key and render("key", job.key, names).strip())
    return key or (case.slot or case.now).isoformat()


@dataclass(frozen=True)
class _NotingPrompts:
    inner: Models
    prompts: list[list[Message]]

    def complete(self, name: str, request: Request) -> NewStep:
        if request.conversation.task not in self.prompts:
            self.prompts.append(request.conversation.task)
        return self.inner.complete(name, request)

    def has(self, name: str) -> bool:
        return self.inner.has(name)

    def stop_if_overspent(self) -> None:
        self.inner.stop_if_overspent()


@contextmanager
def scratch_runner(
    settings: Settings,
    file: JobFile,
    *,
    model: str | None,
    budget: int | None,
    embedded: bool,
    run_functions: bool = False,
) -> Iterator[Runner]:
    """`budget` is in tokens, for all that is simulated. The job's daily limits do not apply."""
    if file.job.functions and not run_functions:
        raise MatinsError(
            f"{file.name} has the agent function {file.job.functions[0]}, and whatever that does "
            "other than through a @skill would really be done. If that is safe, "
            "add --run-functions."
        )
    config = _config(load_config(settings), file, model, budget)
    daily = {"daily_tokens": _NO_LIMIT, "daily_cost": None}
    job = file.job.model_copy(update={"limits": file.job.limits.model_copy(update=daily)})
    job = _without_reuse(job)
    with ExitStack() as stack:
        if embedded:
            unset = settings.replace(database_url=None, redis_url=None)
            urls = stack.enter_context(servers(unset, stack.enter_context(server_folder())))
        else:
            urls = Urls(settings.database, settings.redis)
        base = settings.replace(console_url=settings.console_url or "http://console.invalid")
        app = stack.enter_context(AppContext(stack.enter_context(scratch(urls, base)), config))
        with app.db.transaction() as tx:
            lanes.replace(tx, config.lanes)
            if file.instance_of:
                number = jobs.add_instances(tx, file.instance_of, 0, {file.name: job}, "")[
                    file.name
                ]
            else:
                number = jobs.add_version(tx, replace(file, job=job), "")
        version = app.versions.get(app.db, file.name, number)
        runner = stack.enter_context(closing(Runner(app, version)))
        runner.start()
        yield runner


def _without_reuse(job: Job) -> Job:
    """It is the model that is being tried, and one case must not stand in for the next."""

    def plain(holder: Any) -> Any:
        agent = holder.agent and holder.agent.model_copy(update={"reuse": None})
        return holder.model_copy(update={"agent": agent}) if agent else holder

    steps = {"steps": [*map(plain, job.steps)]} if job.steps else {}
    without: Job = plain(job).model_copy(update=steps)
    return without


def _config(config: Config, file: JobFile, model: str | None, budget: int | None) -> Config:
    """`model` is an entry of matins.yaml, or else another model at the default one's endpoint."""
    models = dict(config.models)
    for name in file.job.models if model is None else ():
        config.model(name)  # If it is not set up, say so now.
    if model is not None:
        another = {"name": model, "price": None, "context_window": None}
        known = model in models or model == "default"
        chosen = (
            config.model(model) if known else config.model("default").model_copy(update=another)
        )
        # With no fallback, since it is this model that is being judged.
        used = {*file.job.models, *([*models, "default"] if file.job.functions else ())}
        models |= dict.fromkeys(
            used - {config.embedding}, chosen.model_copy(update={"fallback": None})
        )
    changes = {
        "models": models,
        "limits": DailyLimits(daily_tokens=budget),
        "breaker": NEVER_OPENS,  # It would only wait for a model that it should report as down.
    }
    return config.model_copy(update=changes)
