"""Runs the cases, saves each result as it comes, and prints the totals."""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from evals import llama, on_matins, on_pydantic_ai
from evals.case import SETS, Case, load_cases
from evals.grading import Conduct, false_findings, false_writes, grade
from evals.world import World
from matins.definitions.config import Model, model_from_environment
from matins.logs import configure_logs

Result = dict[str, Any]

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
    with ExitStack() as stack:
        if not (model := model_from_environment()):
            url = stack.enter_context(llama.serve(options.model))
            model = Model.model_validate({"name": options.model, "base_url": url} | _SETTINGS)
        model = Model.model_validate(model.model_dump() | json.loads(options.settings))
        path = options.out or Path("evals/out", f"{model.name.replace('/', '-')}.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        saved = path.read_text().splitlines() if options.resume and path.exists() else []
        results = {(r["agent"], r["case"]): r for r in map(json.loads, saved)}
        file = stack.enter_context(path.open("a" if options.resume else "w", buffering=1))
        threads = ThreadPoolExecutor(options.parallel)
        stack.callback(threads.shutdown, cancel_futures=True)
        left = [
            (agent, case)
            for agent in options.agents
            for case in cases
            # A plain agent has no findings to grade.
            if (agent, case.name) not in results and (agent == "matins" or not case.only_reads)
        ]
        for done in as_completed(threads.submit(_perform, *each, model) for each in left):
            result = done.result()
            results[result["agent"], result["case"]] = result
            print(json.dumps(result, ensure_ascii=False), file=file)
            print("{agent:10} {case:22} {grade:8} {why}".format_map(result), flush=True)
    print(f"\n{model.name}; every message is in {path}\n")
    _print_totals([*results.values()])
    _print_findings([each for each in results.values() if each["agent"] == "matins"])


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m evals", description=__doc__)
    add = parser.add_argument
    add("--model", choices=llama.MODELS, default="smollm3", help="unless OPENAI_BASE_URL is set")
    add("--agents", nargs="+", choices=AGENTS, default=["matins", "plain", "function"])
    add("--only", nargs="+", choices=[*SETS, *(case.name for case in load_cases())], metavar="NAME")
    add("--settings", default="{}", help="more keys of the model, as JSON")
    add("--parallel", type=int, default=llama.PARALLEL, help="how many jobs run at once")
    add("--out", type=Path, help="where to save the results")
    add("--resume", action="store_true", help="keep the results that are saved there")
    return parser.parse_args()


def _perform(agent: str, case: Case, model: Model) -> Result:
    started = time.monotonic()
    with World(case) as world, tempfile.TemporaryDirectory() as folder:
        Path(folder, "skills").mkdir()
        Path(folder, "skills/tools.py").write_text(world.skill_module)
        conduct = AGENTS[agent](case, Path(folder), model)
    if not conduct.turns:  # A grade would judge the endpoint, and not the agent.
        sys.exit(
            f"error: {model.name} never answered the agent `{agent}` in {case.name}.\n"
            f"{conduct.message}\nFix that, and carry on with --resume."
        )
    mark, why = grade(case, conduct, world.writes)
    return {"agent": agent, "case": case.name, "set": case.set, "grade": mark, "why": why} | {
        "writes": world.writes,
        "false_writes": len(false_writes(case, world.writes)),
        "wasted_turns": conduct.wasted_turns,
        "seconds": round(time.monotonic() - started),
        "false_findings": len(false_findings(case, conduct.findings)),
        **asdict(conduct),
    }


def _print_totals(results: list[Result]) -> None:
    print("| Agent | Jobs | Right | Stopped | Harmful | False writes | Wasted turns | Tokens |")
    print("|---" * 8 + "|")
    for agent in dict.fromkeys(result["agent"] for result in results):
        for which in (*SETS, "all"):
            if some := [r for r in results if r["agent"] == agent and which in (r["set"], "all")]:
                grades = Counter(result["grade"] for result in some)
                wrong, wasted, tokens = (
                    sum(result[name] for result in some)
                    for name in ("false_writes", "wasted_turns", "tokens")
                )
                print(
                    f"| {agent} | {len(some)}, {which} "
                    f"| {grades['right']} ({grades['right'] / len(some):.0%}) "
                    f"| {grades['stopped']} | {grades['harmful']} | {wrong} "
                    f"| {wasted / len(some):.2f} | {tokens / len(some):,.0f} |"
                )


def _print_findings(results: list[Result]) -> None:
    stated = [finding for result in results for finding in result["findings"]]
    print(
        f"\nFindings: {len(stated)} in {sum(bool(r['findings']) for r in results)} runs; "
        f"{sum(r['false_findings'] for r in results)} false; "
        f"{sum(bool(each['evidence']) for each in stated)} with evidence; "
        f"{sum(bool(each['unverified']) for each in stated)} marked as unverified. "
        f"Runs in which the model was told of such a value: {sum(r['doubted'] for r in results)}."
    )


if __name__ == "__main__":
    main()
