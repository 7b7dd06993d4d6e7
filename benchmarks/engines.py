"""Each engine that is measured: how to fire a run at it, and how to start a worker."""

import os
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import psycopg
from celery import Celery

from matins.embedded.scratch import Urls
from matins.processes import Child
from matins.runs.admission import fire
from matins.runs.firing import Firing
from rig import Rig, launch, rig

SKILLS = '''
from matins import skill

@skill.read
def service_health(service: str) -> dict:
    """Report whether a service is healthy."""
    return {"service": service, "healthy": False, "error_rate": 0.31}

@skill.write(idempotent=True)
def open_ticket(service: str, summary: str) -> dict:
    """Open one ticket for an unhealthy service."""
    return {"ticket": 1, "service": service}
'''
JOB = {
    "owner": "benchmark",
    "lock": "{{ key }}",
    "agent": {"goal": "{{ input.prompt }}", "skills": ["service_health", "open_ticket"]},
    # Every limit is on. These are only high enough.
    "limits": {"turns": 1000, "tokens": 10**9, "daily_tokens": 10**12},
}
DBOS_TUNING = {"CONCURRENCY": "64", "POLL_SECONDS": "0.05"}


@dataclass(frozen=True)
class Engine:
    fire: Callable[[str], object]
    start_worker: Callable[[], Child]
    succeeded: Callable[[], int] | None  # None where nothing is recorded.


@contextmanager
def matins_site(
    urls: Urls, model_url: str, more_files: dict[str, Any] | None = None, **settings: Any
) -> Iterator[Rig]:
    config = {"models": {"default": {"name": "stub", "base_url": model_url}}}
    files = {"skills/ops.py": SKILLS, "jobs/inspect.yaml": JOB, "matins.yaml": config}
    with rig(urls, files | (more_files or {}), **settings) as site:
        yield site


def engine_of(site: Rig, *worker_options: str) -> Engine:
    return Engine(
        lambda prompt: fire(
            site.app, "inspect", Firing(trigger="manual", input={"prompt": prompt})
        ),
        partial(site.start, "worker", *worker_options),
        partial(
            site.app.db.value,
            "SELECT count(*) FROM runs WHERE verdict = 'acted' AND trigger = 'manual'",
        ),
    )


@contextmanager
def matins(urls: Urls, model_url: str) -> Iterator[Engine]:
    with matins_site(urls, model_url) as site:
        yield engine_of(site)


@contextmanager
def dbos(urls: Urls, model_url: str, **env: str) -> Iterator[Engine]:
    from dbos import DBOSClient

    schema = f"dbos_{secrets.token_hex(4)}"
    env = DBOS_TUNING | env
    env |= {"MODEL_URL": model_url, "DATABASE_URL": urls.database, "SCHEMA": schema}
    with psycopg.connect(urls.database, autocommit=True) as db, ExitStack() as stack:
        stack.callback(db.execute, f"DROP SCHEMA {schema} CASCADE")
        start = _starter(stack, "on_dbos", env)
        start().kill()  # It makes the tables and the queue.
        client = DBOSClient(system_database_url=urls.database, dbos_system_schema=schema)
        stack.callback(client.destroy)
        count = f"SELECT count(*) FROM {schema}.workflow_status WHERE status = 'SUCCESS'"
        yield Engine(
            partial(client.enqueue, {"workflow_name": "inspect", "queue_name": "runs"}),
            start,
            lambda: int(db.execute(count).fetchall()[0][0]),
        )


@contextmanager
def celery(urls: Urls, model_url: str) -> Iterator[Engine]:
    with Celery(broker=urls.redis, set_as_current=False) as app, ExitStack() as stack:
        stack.callback(app.control.purge)
        yield Engine(
            lambda prompt: app.send_task("inspect", (prompt,), ignore_result=True),
            _starter(stack, "on_celery", {"MODEL_URL": model_url, "BROKER_URL": urls.redis}),
            None,
        )


def _starter(stack: ExitStack, module: str, env: dict[str, str]) -> Callable[[], Child]:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    command = [sys.executable, "-m", f"rivals.{module}"]

    def spawn(**options: Any) -> Child:
        return Child(command, cwd=Path(__file__).parent, env=os.environ | env, **options)

    return partial(launch, stack, folder, spawn, "worker ready")


ENGINES: dict[str, Callable[[Urls, str], AbstractContextManager[Engine]]] = {
    "matins": matins,
    "dbos": dbos,
    "dbos, 10 ms poll": partial(dbos, POLL_SECONDS="0.01"),
    "dbos with our client": partial(dbos, SHORTCUTS="1"),
    "bare celery": celery,
}
