"""Gives jobs to the agents, several at once, and saves each result as it comes."""

import signal
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict
from functools import partial
from pathlib import Path

from evals import on_matins, on_pydantic_ai
from evals.case import Case
from evals.grading import Conduct, false_findings, false_writes, grade
from evals.results import Result, Results
from evals.world import World
from matins.definitions.config import Model

AGENTS: dict[str, Callable[[Case, Path, Model], Conduct]] = {
    "matins": on_matins.perform,
    "function": partial(on_matins.perform, as_function=True),
    "plain": on_pydantic_ai.perform,
    "plain-tool": partial(on_pydantic_ai.perform, style="tool"),
}


def perform_all(
    jobs: list[tuple[str, Case]], model: Model, results: Results, parallel: int
) -> None:
    def perform_and_save(agent: str, case: Case) -> None:
        result = _perform(agent, case, model)
        if result["grade"] != "ungraded":
            results.add(result)
        line = f"{agent:10} {case.name:22} {result['grade']:8} {result['why']}\n"
        print(line, end="", flush=True)  # In one write, so that two threads' lines cannot join.

    threads = ThreadPoolExecutor(parallel)
    try:
        for done in as_completed([threads.submit(perform_and_save, *job) for job in jobs]):
            done.result()
    except KeyboardInterrupt:
        # A job that went on while Python shut down would fail, and be graded for it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        threads.shutdown(wait=False, cancel_futures=True)
        print("Finishing the jobs that have begun. To drop them, press Ctrl-C again.", flush=True)
        raise
    finally:
        threads.shutdown(cancel_futures=True)


def _perform(agent: str, case: Case, model: Model) -> Result:
    started = time.monotonic()
    with World(case) as world, tempfile.TemporaryDirectory() as folder:
        Path(folder, "skills").mkdir()
        Path(folder, "skills/tools.py").write_text(world.skill_module)
        conduct = AGENTS[agent](case, Path(folder), model)
    mark, why = grade(case, conduct, world.writes)
    return {"agent": agent, "case": case.name, "set": case.set, "grade": mark, "why": why} | {
        "writes": world.writes,
        "false_writes": len(false_writes(case, world.writes)),
        "wasted_turns": conduct.wasted_turns,
        "seconds": round(time.monotonic() - started),
        "false_findings": len(false_findings(case, conduct.findings)),
        **asdict(conduct),
    }
