"""Runs the cases, saves each result as it comes, and prints the totals."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evals import llama, on_matins, on_pydantic_ai, totals
from evals.case import SETS, Case, load_cases
from evals.grading import Conduct, ModelCallFailed, false_findings, false_writes, grade
from evals.results import Result, Results
from evals.world import World
from matins.definitions.config import Model, model_from_environment
from matins.errors import MatinsError, one_line
from matins.logs import configure_logs

AGENTS: dict[str, Callable[[Case, Path, Model], Conduct]] = {
    "matins": on_matins.perform,
    "function": partial(on_matins.perform, as_function=True),
    "plain": on_pydantic_ai.perform,
    "plain-tool": partial(on_pydantic_ai.perform, style="tool"),
}
# A small model that rambles is cut short, and a slow one is not.
_SETTINGS = {"max_output_tokens": 300, "timeout": "10m", "tool_calls": "constrained"}


def main() -> None:
    options = _options()
    configure_logs("error")
    cases = [c for c in load_cases() if not options.only or {c.name, c.set} & {*options.only}]
    jobs = [
        (agent, case)
        for agent in options.agents
        for case in cases
        # A plain agent has no findings to grade.
        if agent == "matins" or not case.only_reads
    ]
    if not jobs:
        raise MatinsError("those jobs only read, so they need `--agents matins`.")
    with ExitStack() as stack:
        if not (model := model_from_environment()):
            url = stack.enter_context(llama.serve(options.model))
            model = Model.model_validate({"name": options.model, "base_url": url} | _SETTINGS)
        model = Model.model_validate(model.model_dump() | options.settings)
        path = options.out or Path("evals/out", f"{model.name.replace('/', '-')}.jsonl")
        results = Results(path, model.name, options.resume)
        threads = ThreadPoolExecutor(options.parallel)
        stack.callback(threads.shutdown, cancel_futures=True)
        left = {
            threads.submit(_perform, agent, case, model): f"{agent:10} {case.name:22}"
            for agent, case in jobs
            if not results.has(agent, case.name)
        }
        for done in as_completed(left):
            try:
                results.add(result := done.result())
                print(f"{left[done]} {result['grade']:8} {result['why']}", flush=True)
            except ModelCallFailed as error:
                print(f"{left[done]} ungraded {one_line(str(error))}", flush=True)
    if results.all:
        print(f"\n{model.name}; every message is in {path}\n")
        totals.print_grades(results.all)
        totals.print_findings([each for each in results.all if each["agent"] == "matins"])
    if ungraded := sum(not results.has(agent, case.name) for agent, case in jobs):
        raise MatinsError(
            f"a call to {model.name} failed in {ungraded} of {len(jobs)} jobs, which have no "
            "grade. Check OPENAI_BASE_URL, OPENAI_API_KEY, MATINS_MODEL and --settings, "
            "and run it again with --resume."
        )


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m evals", description=__doc__)
    add = parser.add_argument
    add("--model", choices=llama.MODELS, default="smollm3", help="unless OPENAI_BASE_URL is set")
    add("--agents", nargs="+", choices=AGENTS, default=["matins", "plain", "function"])
    add("--only", nargs="+", choices=[*SETS, *(case.name for case in load_cases())], metavar="NAME")
    add("--settings", type=_model_keys, default={}, help="more keys of the model, as JSON")
    add("--parallel", type=int, default=llama.PARALLEL, help="how many jobs run at once")
    add("--out", type=Path, help="the file to save the results in")
    add("--resume", action="store_true", help="do only the jobs that have no result there")
    options = parser.parse_args()
    if options.parallel < 1:
        parser.error("--parallel must be 1 or more")
    return options


def _model_keys(text: str) -> dict[str, Any]:
    try:
        Model.model_validate({"name": "any"} | (keys := json.loads(text)))
    except ValidationError as error:
        faults = "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
        raise argparse.ArgumentTypeError(f"{faults}. docs/models.md lists the keys.") from None
    except (TypeError, ValueError):
        raise argparse.ArgumentTypeError('expected JSON such as {"timeout": "5m"}') from None
    return dict(keys)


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


if __name__ == "__main__":
    try:
        main()
    except MatinsError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. To carry on, run it again with --resume.")
