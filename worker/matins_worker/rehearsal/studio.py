"""Somewhere to run the job file on disk that shares nothing with the fleet."""

import secrets
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from matins.embedded.scratch import Urls, scratch, server_folder, servers
from matins.errors import MatinsError, suggest
from matins.fleet import Fleet
from matins.keeper.recovery import resume_waiting
from matins.runs.names import run_names
from matins.runs.outcome import Outcome
from matins.runs.transitions import changing, move
from matins.settings import Settings
from matins.store.execution import runs
from matins.store.execution.leases import Claimed
from matins.store.execution.runs import NewRun
from matins.store.register import jobs
from matins.store.register.jobs import Version
from matins.store.workflow import items
from matins.workspace.config import NEVER_OPENS, Config, DailyLimits, load_config
from matins.workspace.job_files import JobFile
from matins.workspace.templates import render
from matins_worker.attempt import Attempt
from matins_worker.check import check_workspace
from matins_worker.rehearsal.cases import Case
from matins_worker.rehearsal.records import Record, record_of
from matins_worker.rehearsal.understudies import DIVERGED, Understudy
from matins_worker.worker import Worker

_NO_LIMIT = 10**15
# A breaker would only make a rehearsal wait for a model that it should report as down.


def job_on_disk(settings: Settings, name: str) -> JobFile:
    files = {file.name: file for file in check_workspace(settings).sound_jobs()}
    if name not in files:
        raise MatinsError(f"there is no file for the job {name!r} in jobs/; {suggest(name, files)}")
    return files[name]


class Studio:
    """`perform` may be called from several threads."""

    def __init__(self, fleet: Fleet, worker: Worker, version: Version) -> None:
        self._fleet = fleet
        self._worker = worker
        self._version = version
        self._understudies: dict[str, Understudy] = {}
        worker.attempt_class = self._attempt_class()

    def perform(self, understudy: Understudy) -> Record:
        db, new = self._fleet.db, self._draft(understudy.case)
        self._understudies[new.id] = understudy
        with db.transaction() as tx:
            runs.insert(tx, new)
        while not (run := runs.get(db, new.id)).finished_at and not self._worker.draining.is_set():
            family = [run, *items.live_children(db, run.id)]
            due = [each for each in family if each.state == "queued" and each.ready_at <= db.now()]
            for each in due:
                self._worker.perform(each.id)
            if run.reason == "approval":  # For an answer that is not on record.
                with changing(self._fleet, run) as (tx, stuck):
                    move(
                        tx,
                        self._fleet,
                        stuck,
                        Outcome.blocked(DIVERGED, str(run.headline)),
                        actor=None,
                    )
            elif not due:  # A model has asked for time.
                self._worker.draining.wait(0.1)
                resume_waiting(self._fleet)
        del self._understudies[new.id]
        return record_of(db, run)

    def stop(self) -> None:
        """Each `perform` returns before its next call."""
        self._worker.draining.set()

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
            has_turn=True,
            trigger="manual",
            slot=case.slot,
            input=case.input,
            event=case.event,
            lane=job.lane,
            trace_id=secrets.token_hex(16),
            missed_slots=None,
            window_start=None,
            business_date=job.calendar.moved(day, job.business_date),
            created_at=case.now,
            ready_at=self._fleet.db.now(),
            max_attempts=job.limits.attempts,
            time_left=job.limits.time,
        )

    def _attempt_class(self) -> type[Attempt]:
        understudies = self._understudies

        class Rehearsed(Attempt):
            def __init__(self, worker: Worker, run: Claimed, claimed_at: float) -> None:
                super().__init__(worker, run, claimed_at)
                self.stand_in = understudy = understudies[run.root_id]
                self._case = understudy.case

            @cached_property
            def names(self) -> dict[str, Any]:
                case, template = self._case, self.version.job.key
                as_then = replace(self.root, memory=case.memory, window_start=case.window_start)
                names = run_names(self.version, as_then) | {"steps": self.outputs}
                key = case.key or (template and render("key", template, names).strip())
                return names | {"key": key or (case.slot or case.now).isoformat()}

        return Rehearsed


@contextmanager
def studio(
    settings: Settings, file: JobFile, *, model: str | None, budget: int | None, embedded: bool
) -> Iterator[Studio]:
    """`budget` is in tokens, for all that is performed. The job's daily limits do not apply."""
    config = _config(load_config(settings), file, model, budget)
    daily = {"daily_tokens": _NO_LIMIT, "daily_cost": None}
    job = file.job.model_copy(update={"limits": file.job.limits.model_copy(update=daily)})
    with ExitStack() as stack:
        if embedded:
            unset = settings.replace(database_url=None, redis_url=None)
            urls = stack.enter_context(servers(unset, stack.enter_context(server_folder())))
        else:
            urls = Urls(settings.database, settings.redis)
        base = settings.replace(console_url=settings.console_url or "http://console.invalid")
        fleet = stack.enter_context(Fleet(stack.enter_context(scratch(urls, base)), config))
        with fleet.db.transaction() as tx:
            number = jobs.add_version(tx, file.name, file.document.text, file.includes, job, "")
        worker = stack.enter_context(closing(Worker(fleet, "rehearsal")))
        worker.watchdog.start()
        yield Studio(fleet, worker, fleet.versions.get(fleet.db, file.name, number))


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
        models |= dict.fromkeys(file.job.models, chosen.model_copy(update={"fallback": None}))
    changes = {
        "models": models,
        "limits": DailyLimits(daily_tokens=budget),
        "breaker": NEVER_OPENS,
    }
    return config.model_copy(update=changes)
