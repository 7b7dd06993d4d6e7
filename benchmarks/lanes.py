"""How long realtime runs wait to start, with and without a flood of CPU-heavy batch work.

One worker serves all lanes. Run `make bench-lanes`.
"""

import random
import statistics
import time
from contextlib import suppress

from matins.app_context import AppContext
from matins.errors import MatinsError
from matins.operations import repair
from matins.runs.admission import fire
from matins.runs.firing import Firing
from rig import rig, running_servers, spread, until

ROUNDS = 5
PROBES = 400
PROBES_A_SECOND = 20
FLOOD = 400  # Far more than two cores get through in a round.
SKILLS = """
import time
from matins import skill

@skill.read(timeout="10m")
def burn():
    until = time.process_time() + 0.25
    while time.process_time() < until:
        sum(range(10_000))

@skill.read
def glance():
    return time.time()
"""
JOBS = {
    f"jobs/{skill}.yaml": {
        "owner": "benchmark",
        "lane": lane,
        "lock": "{{ key }}",
        "steps": [{"id": "it", "skill": skill}],
    }
    for lane, skill in (("realtime", "glance"), ("batch", "burn"))
}
LIVE = "SELECT count(*) FROM runs WHERE job = :job AND state IN ('queued', 'running')"
BURNT = "SELECT count(*) FROM runs WHERE job = 'burn' AND state = 'done'"


def delays(app: AppContext, chance: random.Random) -> list[float]:
    """In milliseconds, from before the firing until the skill itself is executing."""
    fired = {}
    for _ in range(PROBES):
        time.sleep(chance.expovariate(PROBES_A_SECOND))
        before = time.time()
        fired[fire(app, "glance", Firing(trigger="manual")).id] = before
    until(lambda: not app.db.value(LIVE, job="glance"))
    return app.db.rows(
        lambda id, output: (output - fired[id]) * 1000,
        "SELECT id, output FROM runs WHERE id = ANY(CAST(:ids AS uuid[]))",
        ids=list(fired),
    )


def main() -> None:
    chance = random.Random(1)
    figures: dict[str, list[float]] = {}
    with running_servers() as urls, rig(urls, {"skills/work.py": SKILLS} | JOBS) as site:
        app = site.app
        site.start("worker")
        delays(app, chance)  # Starts the skill hosts.
        for _ in range(ROUNDS):
            quiet = delays(app, chance)
            flood = [fire(app, "burn", Firing(trigger="manual")) for _ in range(FLOOD)]
            burnt, since = app.db.value(BURNT), time.monotonic()
            flooded = delays(app, chance)
            rate = (app.db.value(BURNT) - burnt) / (time.monotonic() - since)
            if not app.db.value(LIVE, job="burn"):
                raise SystemExit("the flood ran dry; raise FLOOD")
            for run in flood:
                with suppress(MatinsError):  # It has ended.
                    repair.cancel(app, run.id, by="benchmark")
            until(lambda: not app.db.value(LIVE, job="burn"))
            for name, rank in (("p50", 49), ("p99", 98)):
                without, within = (statistics.quantiles(d, n=100)[rank] for d in (quiet, flooded))
                figures.setdefault(f"{name} without the flood, ms", []).append(without)
                figures.setdefault(f"{name} with it, ms", []).append(within)
                figures.setdefault(f"{name} ratio", []).append(within / without)
            figures.setdefault("cores that the flood used", []).append(rate * 0.25)
    for name, values in figures.items():
        print(f"{name}: {spread(values)}")


if __name__ == "__main__":
    main()
