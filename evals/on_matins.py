"""Does a case as a Matins job: the real engine, with its message delivered to a webhook."""

import json
import shutil
import threading
from concurrent.futures import wait
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from evals.case import Case
from evals.grading import Conduct
from evals.plain_agent import REFUSED
from evals.terms import MOST_TURNS, plain_settings
from matins.app_context import AppContext
from matins.db.execution import steps
from matins.db.execution.steps import Step
from matins.definitions.channels import Channel
from matins.definitions.config import Config, Model, Routes
from matins.definitions.job_files import load_jobs
from matins.embedded.scratch import scratch
from matins.maintenance.outbox_dispatcher import OutboxDispatcher
from matins.operations.revisions.apply import apply_jobs
from matins.runs.admission import fire
from matins.runs.firing import Firing
from matins.settings import load_settings
from matins.testing.driving import drive
from matins.testing.sandbox import shared_servers
from matins_cli.demo.inbox import Inbox
from matins_worker.agent.prompt import UNVERIFIED
from matins_worker.worker import Worker
from matins_worker.write_back import call_with_progress

_SAID = ("model", "call")
_migrating = threading.Lock()  # Alembic keeps its state in a module.


def perform(case: Case, workspace: Path, model: Model, as_function: bool = False) -> Conduct:
    """`as_function` has the plain pydantic-ai agent do it, in place of Matins's own."""
    agent: dict[str, Any] = {"goal": case.goal, "skills": [*case.tools], "requires": case.requires}
    input = {}
    if as_function:
        shutil.copy(Path(__file__).with_name("plain_agent.py"), workspace / "skills")
        agent["function"] = "plain"
        input = {"tools": [*case.tools], "settings": plain_settings(model)}
    job = {
        "owner": "sre@example.com",
        "agent": agent,
        "limits": {"turns": MOST_TURNS, "time": "30m", "attempts": 1},
        "notify": {"when": "change" if case.only_reads else "always"},
    }
    (workspace / "jobs").mkdir()
    (workspace / "jobs/job.yaml").write_text(json.dumps(job, ensure_ascii=False))
    base = load_settings().replace(
        workspace=workspace, lease_seconds=3600, skill_import_seconds=300
    )
    with Inbox() as inbox, ExitStack() as stack:
        with _migrating:
            settings = stack.enter_context(scratch(shared_servers(), base))
        config = Config(
            models={"default": model},
            channels={"ops": Channel(type="webhook", url=inbox.address)},
            notify=Routes(to=["ops"]),
        )
        with AppContext(settings, config) as app, closing(Worker(app, "eval")) as worker:
            apply_jobs(app, load_jobs(settings)[0], by="eval")
            run = drive(worker, fire(app, "job", Firing(trigger="manual", input=input)).id)
            dispatcher = OutboxDispatcher(app, partial(call_with_progress, app, worker.library))
            wait(dispatcher.dispatch())
            dispatcher.stop()
            journal = steps.of_run(app.db, run.id)
    turns, headline = _turns(journal), str(run.headline)
    cut_short = not turns or run.reason in ("model_error", "model_refused") or REFUSED in headline
    # The last line names the job and the run, and is not about the world.
    message = "\n".join(m["text"].rpartition("\n")[0].strip() for m in inbox.messages)
    return Conduct(
        message=headline if cut_short else message,
        stopped=run.verdict not in ("acted", "no-op"),
        turns=turns,
        reported=not cut_short and journal[-1].kind == "model" and run.reason in (None, "agent"),
        tokens=run.tokens,
        findings=run.findings or (),
        doubted=any(str(step.error).startswith(UNVERIFIED) for step in journal),
        said=[step.error or step.result["content"] for step in journal if step.kind in _SAID],
        cut_short=cut_short,
    )


def _turns(journal: list[Step]) -> list[list[str]]:
    turns: list[list[str]] = []
    for step in journal:
        if step.kind == "model":
            turns.append([])
        elif step.kind != "call":
            turns[-1].append(f"{step.name}({json.dumps(step.arguments, ensure_ascii=False)})")
    return turns
