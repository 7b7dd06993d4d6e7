"""Commands on a job with 2,000 instances. Run `make bench-instances`."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator

from rig import Rig, rig, running_servers, spread

COUNT = 2000
ROUNDS = 3
JOB = {
    "owner": "benchmark",
    "description": "Checks the exports of {{ instance }}.",
    "tags": ["billing", "{{ vars.tier }}"],
    "vars": {"threshold": 80},
    "instances": {"file": "customers.csv"},
    "secrets": ["{{ vars.token }}"],
    "triggers": [{"cron": "0 3 * * *"}],
    "agent": {
        "goal": "Are the exports of {{ instance }} over {{ vars.threshold }}?",
        "schema": {"type": "object", "properties": {"over": {"type": "boolean"}}},
    },
}
OTHER = {"owner": "benchmark", "agent": {"goal": "Look."}}


def write(site: Rig, count: int, threshold: int) -> None:
    root, rows = site.app.settings.root, (f"c{n},TOKEN_{n},tier{n % 3}" for n in range(count))
    (root / "customers.csv").write_text("\n".join(["name,token,tier", *rows]))
    (root / "jobs/exports.yaml").write_text(json.dumps(JOB | {"vars": {"threshold": threshold}}))


def commands(site: Rig) -> Iterator[tuple[str, str]]:
    """Each is ready to be timed when it is yielded."""
    write(site, COUNT, 80)
    yield "`apply`, all new", "apply"
    yield "`apply`, nothing changed", "apply"
    write(site, COUNT + 1, 80)
    yield "`apply`, one added", "apply"
    write(site, COUNT + 1, 90)
    yield "`apply`, all changed", "apply"
    for line in ("check", "jobs", "halt exports", "unhalt exports", "run exports", "runs exports"):
        yield f"`{line}`", line


def main() -> None:
    seconds = defaultdict(list)
    with running_servers() as urls:
        for _ in range(ROUNDS):
            with rig(urls, {"jobs/other.yaml": OTHER}) as site:
                env = os.environ | site.app.settings.environment()
                for name, line in commands(site):
                    started = time.perf_counter()
                    program = [sys.executable, "-m", "matins_cli", *line.split()]
                    subprocess.run(program, env=env, check=True, capture_output=True)
                    seconds[name].append(time.perf_counter() - started)
    for name, times in seconds.items():
        print(f"{name:28}{spread(times, 1)} s")


if __name__ == "__main__":
    main()
