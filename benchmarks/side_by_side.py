"""Matins, DBOS and bare Celery on the same run, in turns. `make bench` calls this."""

import random
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from engines import ENGINES, Engine
from matins.embedded.scratch import Urls
from rig import cpu_by_role, until
from stub import Stub, prompt, running_stub

RUNS = 700  # For each worker.
PROBES = 21
# Workers start on a full backlog. What comes before this share of it is warming up.
WARM = 0.25


@dataclass(frozen=True)
class Drained:
    runs_a_second: float
    cpu_ms_by_role: dict[str, float]  # For firing one run and executing it.

    @property
    def cpu_ms(self) -> float:
        return sum(self.cpu_ms_by_role.values())


def drain(
    engine: Engine, stub: Stub, workers: int, runs: int, turns: int = 3, queued: int = 0
) -> Drained:
    """Times the first `runs` of a backlog, which may be longer."""
    before, queued = cpu_by_role(), max(queued, runs)
    for number in range(queued):
        engine.fire(prompt(str(number), turns))
    firing = _ms_each(before, cpu_by_role(), queued)
    with ThreadPoolExecutor() as threads:
        for started in [threads.submit(engine.start_worker) for _ in range(workers)]:
            started.result()

    def mark(count: float) -> tuple[int, float, dict[str, float]]:
        until(lambda: stub.finished() >= count, every=0.1)
        return stub.finished(), time.monotonic(), cpu_by_role()

    # Nor does the tail count, when slots stand empty.
    first, began, before = mark(max(runs * WARM, stub.finished() + runs / 20))
    last, ended, after = mark(runs * 0.9)
    until(lambda: (engine.succeeded or stub.finished)() >= runs)
    executing = _ms_each(before, after, last - first)
    return Drained(
        (last - first) / (ended - began), {role: firing[role] + executing[role] for role in after}
    )


def _ms_each(before: dict[str, float], after: dict[str, float], runs: int) -> dict[str, float]:
    return {role: (after[role] - before[role]) / runs * 1000 for role in after}


def latency_ms(engine: Engine, stub: Stub) -> float:
    """From before the firing until the first model call arrives, with a worker standing idle."""
    chance, fired, finished = random.Random(1), {}, stub.finished()
    for number in range(PROBES):
        time.sleep(chance.uniform(0.3, 0.4))  # Longer than anything is cached.
        fired[f"probe{number}"] = time.time()
        engine.fire(prompt(f"probe{number}"))
    until(lambda: stub.finished() == finished + PROBES)
    arrived = stub.first_calls()
    return statistics.median(arrived[name] - at for name, at in fired.items()) * 1000


def one_round(urls: Urls, number: int) -> Iterator[tuple[str, str, float]]:
    """Each figure's name, its engine and its value. Each round begins with another engine."""
    names = [*ENGINES][number % len(ENGINES) :] + [*ENGINES][: number % len(ENGINES)]
    for workers in (1, 2):
        for name in names:
            with running_stub() as stub, ENGINES[name](urls, stub.url) as engine:
                drained = drain(engine, stub, workers, RUNS * workers)
                yield f"throughput_{workers}", name, drained.runs_a_second
                if workers == 1:
                    yield "cpu", name, drained.cpu_ms
                    for role, ms in drained.cpu_ms_by_role.items():
                        yield f"cpu of {role}", name, ms
                    yield "latency", name, latency_ms(engine, stub)
