"""Runs the cases on a model, and prints the totals."""

import argparse
import json
import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from evals import llama, totals
from evals.case import SETS, load_cases
from evals.results import Results
from evals.runner import AGENTS, perform_all
from matins.definitions.config import Model, model_from_environment
from matins.errors import MatinsError
from matins.logs import configure_logs

# A small model that rambles is cut short, and a slow one is not.
_SETTINGS = {"max_output_tokens": 300, "timeout": "10m", "tool_calls": "constrained"}
# Each job has a Matins to itself, with one model.
_UNUSABLE = {"fallback", "requests_per_minute", "concurrency"}


def main() -> None:
    options = _options()
    configure_logs("error")
    cases = [c for c in load_cases() if not options.only or {c.name, c.set} & {*options.only}]
    jobs = [
        (agent, case)
        for agent in dict.fromkeys(options.agents)
        for case in cases
        # A plain agent has no findings to grade.
        if agent == "matins" or not case.only_reads
    ]
    if not jobs:
        raise MatinsError("those jobs only read, so they need `--agents matins`.")
    # A key alone, which many shells have, is no request to spend money.
    own = os.environ.get("OPENAI_BASE_URL") and model_from_environment()
    keys = (own.model_dump() if own else {"name": options.model} | _SETTINGS) | options.settings
    path = options.out or Path("evals/out", f"{keys['name'].replace('/', '-')}.jsonl")
    results = Results(path, keys["name"], options.resume)
    with nullcontext(own.base_url) if own else llama.serve(options.model) as url:
        model = Model.model_validate({"base_url": url} | keys)
        left = [(agent, case) for agent, case in jobs if not results.has(agent, case.name)]
        print(f"Jobs to do on {model.name} at {urlsplit(model.base_url).hostname}: {len(left)}")
        perform_all(left, model, results, options.parallel)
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
    names = [*SETS, *(case.name for case in load_cases())]
    add("--only", nargs="+", action="extend", choices=names, metavar="NAME")
    add("--settings", type=_model_keys, default={}, help="more keys of the model, as JSON")
    add("--parallel", type=int, default=llama.PARALLEL, help="jobs at once (default: %(default)s)")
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
        faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise argparse.ArgumentTypeError(f"{faults}. docs/models.md lists the keys.") from None
    except (TypeError, ValueError):
        raise argparse.ArgumentTypeError('expected JSON such as {"timeout": "5m"}') from None
    if unusable := ", ".join(sorted(_UNUSABLE & keys.keys())):
        raise argparse.ArgumentTypeError(
            f"the eval cannot follow {unusable}. It uses one model, and --parallel sets the pace."
        )
    return dict(keys)


if __name__ == "__main__":
    try:
        main()
    except MatinsError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. To carry on, run it again with --resume.")
