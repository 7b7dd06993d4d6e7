"""How Matins's cost grows with what it is given. Each function yields figures by name."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

import psutil

import history
from engines import JOB, engine_of, matins_site
from matins.embedded.scratch import Urls
from matins.runs.admission import fire
from matins.runs.firing import Firing
from rig import Rig, cpu_seconds, rig, until
from side_by_side import drain
from stub import prompt, running_stub

Figures = Iterator[tuple[str, float]]

ROUNDS = 3
IDLE_SECONDS = 20
ONE_BY_ONE = 200
TOOK = """SELECT 1000 * extract(epoch FROM finished_at - created_at)::float8 FROM runs
          WHERE id = :id AND verdict = 'acted'"""
CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'worker'"
BYTES = (
    """SELECT ARRAY[pg_current_wal_lsn() - '0/0', pg_database_size(current_database())]::bigint[]"""
)
# The first job's rows, under other names.
COPY_JOBS = """
    WITH names AS (SELECT 'job' || n AS name FROM generate_series(1, CAST(:count AS int) - 1) n),
    jobs AS (INSERT INTO jobs (name, version, owner) SELECT name, 1, 'benchmark' FROM names),
    versions AS (INSERT INTO job_versions (job, version, source, spec)
                 SELECT name, 1, source, spec FROM job_versions, names),
    standings AS (INSERT INTO standings (job, check_at)
                  SELECT names.name, due_at FROM schedules, names)
    INSERT INTO schedules (job, name, next_slot, due_at)
    SELECT names.name, schedules.name, next_slot, due_at FROM schedules, names"""
MAKE_DUE = """
    UPDATE schedules SET next_slot = next_slot - interval '1d', due_at = due_at - interval '1d'
    WHERE job IN (SELECT 'job' || n FROM generate_series(:first, CAST(:last AS int)) n)"""


def many_waiting(urls: Urls) -> Figures:
    with running_stub() as stub, matins_site(urls, stub.url) as site:
        engine, db = engine_of(site), site.app.db
        for number in range(1000):
            engine.fire(prompt(str(number), seconds=2))
        child = site.start("worker", "--concurrency=500", env={"PGAPPNAME": "worker"})
        worker, samples = psutil.Process(child.pid), []
        while stub.finished() < 1000:
            with suppress(psutil.NoSuchProcess):
                memory = _megabytes(worker)
                running = db.value("SELECT count(*) FROM runs WHERE worker IS NOT NULL")
                samples.append((running, stub.waiting(), memory, db.value(CONNECTIONS)))
            time.sleep(0.2)
    names = ("runs in flight", "runs waiting on the model", "MB", "Postgres connections")
    for name, values in zip(names, zip(*samples, strict=True), strict=True):
        yield f"500 slow runs: most {name}", max(values)


def many_jobs(urls: Urls) -> Figures:
    """Each job has skill hosts of its own. The jobs take turns, so none finds a host still idle
    unless the worker may keep them all.
    """
    for count, most_idle in ((1, 32), (200, 32), (200, 200)):
        jobs = {f"jobs/job{n}.yaml": JOB for n in range(count)}
        with (
            running_stub() as stub,
            matins_site(urls, stub.url, jobs, max_idle_hosts=most_idle) as site,
        ):
            worker, name = site.start("worker"), f"{count} jobs, {most_idle} idle hosts"
            _one_by_one(site, count, "warm")
            cpu = cpu_seconds()
            yield f"{name}: ms a run", statistics.median(_one_by_one(site, count, "timed"))
            yield f"{name}: CPU ms a run", (cpu_seconds() - cpu) / ONE_BY_ONE * 1000
            yield f"{name}: MB", _megabytes(psutil.Process(worker.pid))


def _one_by_one(site: Rig, jobs: int, name: str) -> list[float]:
    milliseconds = []
    for number in range(ONE_BY_ONE):
        firing = Firing(trigger="manual", input={"prompt": prompt(f"{name}{number}")})
        run = fire(site.app, f"job{number % jobs}", firing)
        milliseconds.append(until(partial(site.app.db.value, TOOK, id=run.id), every=0.02))
    return milliseconds


def _megabytes(worker: psutil.Process) -> float:
    """Forked processes share most of their pages, so each counts its proportional share."""
    total = worker.memory_info().rss
    for process in worker.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def many_schedules(urls: Urls) -> Figures:
    for total, bursts in ((2000, [1000]), (100_000, [1000, 10_000])):
        with _daily_jobs(urls, total) as site:
            db, beat = site.app.db, site.start("beat")
            yield f"{total:,} schedules: idle, % of a core, beat", _idle_share(beat.pid)
            yield f"{total:,} schedules: idle, % of a core, with the servers", _idle_share(None)
            fired = 0
            for due in bursts:
                cpu, started = cpu_seconds(), time.monotonic()
                db.execute(MAKE_DUE, first=fired + 1, last=(fired := fired + due))
                until(partial(db.value, "SELECT min(due_at) > now() FROM schedules"), every=0.2)
                name = f"{total:,} schedules, {due:,} due"
                yield f"{name}: seconds", time.monotonic() - started
                yield f"{name}: CPU ms each", (cpu_seconds() - cpu) / due * 1000
                queued = db.value("SELECT count(DISTINCT job) FROM runs WHERE state = 'queued'")
                yield f"{name}: lost", fired - queued


@contextmanager
def _daily_jobs(urls: Urls, count: int) -> Iterator[Rig]:
    """Each is next due in a day, less a moment."""
    trigger = {"cron": f"{datetime.now(UTC):%M %H} * * *", "jitter": "0s"}
    job = {"owner": "benchmark", "triggers": [trigger], "agent": {"goal": "Look."}}
    with rig(urls, {"jobs/job0.yaml": job}) as site:
        site.app.db.execute(COPY_JOBS, count=count)
        site.app.db.execute("VACUUM ANALYZE jobs, job_versions, standings, schedules")
        yield site


def ten_times(urls: Urls) -> Figures:
    def cpu_ms(runs: int = 500, turns: int = 3, queued: int = 0, stored: int = 0) -> float:
        with running_stub() as stub, matins_site(urls, stub.url) as site:
            if stored:
                history.fill(site.app.db, stored, ["inspect"])
            # Few enough at once that the short runs and the long ones both come in a stream.
            engine = engine_of(site, "--concurrency=4")
            return drain(engine, stub, 1, runs, turns, queued).cpu_ms / (2 * turns - 1)

    pairs: dict[str, tuple[Callable[[], float], ...]] = {
        "5 and 51 steps": (cpu_ms, partial(cpu_ms, runs=100, turns=26)),
        "51 and 501 steps": (partial(cpu_ms, 100, 26), partial(cpu_ms, 16, 251)),
        "1,000 and 10,000 queued": tuple(partial(cpu_ms, queued=n) for n in (1000, 10_000)),
        "20,000 and 200,000 stored": tuple(partial(cpu_ms, stored=n) for n in (20_000, 200_000)),
    }
    for name, (small, large) in pairs.items():
        ratios = [1 / small() * large() for _ in range(ROUNDS)]
        yield f"CPU a step, ratio: {name}", statistics.median(ratios)


def footprint(urls: Urls) -> Figures:
    runs = 2000
    with running_stub() as stub, matins_site(urls, stub.url) as site:
        before = site.app.db.value(BYTES)
        drain(engine_of(site), stub, 1, runs)
        after = site.app.db.value(BYTES)
    for name, first, last in zip(("of WAL", "stored"), before, after, strict=True):
        yield f"kB {name} a run", (last - first) / runs / 1000


def idle(urls: Urls) -> Figures:
    """Each alone, so that it has all of the maintenance tasks."""
    for role in ("worker", "beat"):
        with running_stub() as stub, matins_site(urls, stub.url) as site:
            yield f"idle {role}, % of a core", _idle_share(site.start(role).pid)


def _idle_share(pid: int | None) -> float:
    time.sleep(3)
    before = cpu_seconds(pid)
    time.sleep(IDLE_SECONDS)
    return (cpu_seconds(pid) - before) / IDLE_SECONDS * 100


PARTS = {
    part.__name__: part
    for part in (many_waiting, many_jobs, many_schedules, ten_times, footprint, idle)
}
