"""Matins beside DBOS and bare Celery, and then at scale. Run `make bench`."""

import argparse
import json
import statistics
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import scale
from engines import DBOS_TUNING
from matins.embedded.scratch import Urls
from rig import running_servers, spread
from side_by_side import one_round

RESULTS = Path(__file__).with_name("out") / "results.json"
COMPARED = ("throughput_1", "throughput_2", "cpu", "latency")


def compare(urls: Urls, rounds: int) -> dict[str, Any]:
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", flush=True)
        for figure, engine, value in one_round(urls, number):
            samples[figure][engine].append(value)
    ratios = {}
    for figure, engines in samples.items():
        print(figure)
        if figure in COMPARED:
            # Within each round, since the machine's speed drifts between them.
            each = [a / b for a, b in zip(engines["matins"], engines["dbos"], strict=True)]
            ratios[figure] = statistics.median(each)
            print(f"    {'matins / dbos':22}{spread(each)}")
        for engine, values in engines.items():
            print(f"    {engine:22}{spread(values, 1)}", flush=True)
    return {"ratios": ratios, "samples": samples, "dbos_tuning": DBOS_TUNING}


def main() -> None:
    parts = ["side_by_side", *scale.PARTS]
    options = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    options.add_argument("--rounds", type=int, default=5)
    options.add_argument("--only", action="append", choices=parts)
    wanted = options.parse_args()
    results = json.loads(RESULTS.read_text()) if wanted.only and RESULTS.exists() else {}
    results["versions"] = {name: version(name) for name in ("dbos", "openai", "celery")}
    RESULTS.parent.mkdir(exist_ok=True)
    with running_servers() as urls:
        for part in wanted.only or parts:
            if part == "side_by_side":
                results |= compare(urls, wanted.rounds)
            else:
                for name, value in scale.PARTS[part](urls):
                    print(f"{name}: {value:,.2f}", flush=True)
                    results.setdefault("scale", {})[name] = value
            RESULTS.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
