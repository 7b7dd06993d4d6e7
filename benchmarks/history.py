"""Pages and `matins runs`, with a thousand runs stored and a million. Run `make bench-history`."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import httpx2

from matins.db.database import Database
from matins.embedded.servers import free_port
from matins.operations import access
from rig import Rig, rig, running_servers

SIZES = (1000, 1_000_000)
ROUNDS = 11
JOBS = [f"job{number}" for number in range(10)]
JOB = {"owner": "benchmark", "triggers": [{"every": "1h"}], "agent": {"goal": "Look."}}
# One run a second, up to now, so that even the million are recent. Job 0 has half of them, and
# nearly all of its runs are filtered events: a page must not wade through those for the rest.
# Job 1's are all pruned.
FILL = """
    INSERT INTO runs (id, job, version, key, trigger, input, lane, trace_id, state, verdict, reason,
                      headline, lock_name, max_attempts, time_left, attempts, tokens,
                      created_at, started_at, finished_at, pruned_at)
    SELECT gen_random_uuid(), job, 1, 'key-' || n, 'webhook', '{"ticket": 7}', 'default',
           md5(n::text), CASE WHEN ending IN ('skipped', 'failed') THEN ending ELSE 'done' END,
           CASE WHEN ending NOT IN ('skipped', 'failed') THEN ending END,
           CASE ending WHEN 'skipped' THEN 'filtered' WHEN 'blocked' THEN 'agent'
                       WHEN 'failed' THEN 'model_error' END,
           'All 3 services are healthy.', job, 5, '15m', 1, 1500,
           at, CASE WHEN ending <> 'skipped' THEN at END, at,
           CASE job WHEN (CAST(:jobs AS text[]))[2] THEN now() END
    FROM generate_series(:size, 1, -1) n,
    LATERAL (SELECT now() - n * interval '1s' AS at,
                    (CAST(:jobs AS text[]))[
                        1 + mod(n, 2) * least(:others, 1 + mod(n / 2, 9))] AS job,
                    CASE WHEN mod(n, 2) = 0 AND n < :size - 100 THEN 'skipped'
                         WHEN mod(n, 499) = 0 THEN 'failed' WHEN mod(n, 97) = 0 THEN 'blocked'
                         WHEN mod(n, 7) = 0 THEN 'acted' ELSE 'no-op' END AS ending) it"""
FILL_JOURNALS = """
    WITH steps AS (
        INSERT INTO steps (run_id, position, kind, name, status, arguments, result, tokens, attempt,
                           round, worker, started_at, finished_at)
        SELECT id, 'agent/1.' || n, 'read', 'look', 'ok', '{}', '[]', 0, 1, 0, 'w', started_at,
               finished_at FROM runs, generate_series(1, 3) n WHERE started_at IS NOT NULL),
    audit AS (INSERT INTO audit (actor, action, job, run_id)
              SELECT 'someone', 'run', job, id FROM runs WHERE verdict = 'acted')
    INSERT INTO run_events (run_id, at, kind, actor, note)
    SELECT id, started_at, 'claimed', 'w', 'attempt 1' FROM runs WHERE started_at IS NOT NULL"""
FILL_SPEND = """
    INSERT INTO spend (job, minute, tokens, cost)
    SELECT job, date_trunc('minute', created_at), sum(tokens), 0 FROM runs
    WHERE created_at > now() - interval '2d' GROUP BY 1, 2"""
FILL_DAYS = """
    INSERT INTO daily_spend
    SELECT coalesce(day, 'infinity'), job, model, false, count(*), sum(tokens), 0, 0, 0
    FROM (SELECT *, created_at::date AS day FROM runs WHERE started_at IS NOT NULL) begun,
         unnest(ARRAY['', 'small']) AS model
    GROUP BY GROUPING SETS ((day, job, model), (job, model))"""


def fill(db: Database, size: int, jobs: list[str]) -> None:
    db.execute(FILL, size=size, jobs=jobs, others=len(jobs) - 1)
    db.execute(FILL_JOURNALS)
    db.execute(FILL_SPEND)
    db.execute(FILL_DAYS)
    db.execute("VACUUM ANALYZE runs, steps, run_events, audit, spend, daily_spend")


def signed_in(site: Rig) -> httpx2.Client:
    """To a console that it starts."""
    site.start("console", f"--port={(port := free_port())}")
    token = access.create_token(site.app, "benchmark", "admin", by="benchmark")
    client = httpx2.Client(
        base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {token}"}
    )
    client.get("/sign-in", params={"token": token})
    return client


def probes(site: Rig, size: int) -> dict[str, Callable[[], object]]:
    app = site.app
    fill(app.db, size, JOBS)
    client = signed_in(site)
    run, trace = app.db.value("SELECT ARRAY[id::text, trace_id] FROM runs WHERE key = 'key-501'")
    paths = {
        "overview": "/",
        "runs": "/runs",
        "runs of a job, by verdict": "/runs?job=job0&verdict=no-op",
        "runs with a verdict that none has": "/runs?verdict=cancelled",
        "a key": "/runs?q=key-501",
        "a trace id": f"/runs?q={trace}",
        "a run": f"/runs/{run}",
        "a job": "/jobs/job0",
        "a job whose runs are pruned": "/jobs/job1",
        "fleet": "/fleet",
        "audit log of a job": "/audit?job=job0",
        "metrics": "/metrics",
        "spend": "/spend",
        "runs of a job, some days ago": "/api/runs?job=job2&since=9d&until=8d",
    }

    def get(path: str) -> None:
        client.get(path).raise_for_status()

    def command(*arguments: str) -> None:
        env = os.environ | app.settings.environment()
        program = [sys.executable, "-m", "matins_cli", *arguments]
        subprocess.run(program, env=env, check=True, capture_output=True)

    return {name: partial(get, path) for name, path in paths.items()} | {
        f"matins {line}": partial(command, *line.split())
        for line in ("runs", "runs job0", "jobs", "spend")
    }


def milliseconds(probe: Callable[[], object]) -> float:
    started = time.perf_counter()
    probe()
    return (time.perf_counter() - started) * 1000


def main() -> None:
    files = {f"jobs/{name}.yaml": JOB for name in JOBS}
    with running_servers() as urls, ExitStack() as stack:
        sides = [probes(stack.enter_context(rig(urls, files)), size) for size in SIZES]
        print(f"{'median ms':36}{SIZES[0]:>10,}{SIZES[1]:>11,}  ratio")
        for name in sides[0]:
            rounds = [[milliseconds(side[name]) for side in sides] for _ in range(ROUNDS)]
            few, many = map(statistics.median, zip(*rounds, strict=True))
            print(f"{name:36}{few:10.1f}{many:11.1f}{many / few:7.2f}")


if __name__ == "__main__":
    main()
