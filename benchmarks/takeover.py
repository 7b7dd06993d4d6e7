"""From a worker's SIGKILL to its run's next claim, on the default lease. `make bench-takeover`."""

import random
import time

from matins.db.execution import events, runs
from matins.runs.admission import fire
from matins.runs.firing import Firing
from rig import Rig, rig, running_servers, spread, until

ROUNDS = 11
FILES = {
    "jobs/slow.yaml": {
        "owner": "benchmark",
        "lock": "{{ key }}",
        "steps": [{"id": "wait", "skill": "wait"}],
    },
    "skills/wait.py": "import time\nfrom matins import skill\n"
    "@skill.read(timeout='5m')\ndef wait(): time.sleep(200)",
}


def takeover(site: Rig, number: int) -> float:
    app, names = site.app, [f"{side}{number}@benchmark" for side in "ab"]
    workers = {name: site.start("worker", f"--hostname={name}") for name in names}
    run = fire(app, "slow", Firing(trigger="manual"))
    victim = workers.pop(until(lambda: runs.get(app.db, run.id).worker))
    time.sleep(1 + random.random())  # So that it falls anywhere between two looks.
    killed_at = app.db.now()
    victim.kill()

    def claims() -> list[events.Event]:
        return [event for event in events.of_run(app.db, run.id) if event.kind == "claimed"]

    return (until(lambda: claims()[1:])[0].at - killed_at).total_seconds()


def main() -> None:
    seconds = []
    with running_servers() as urls:
        for number in range(ROUNDS):
            with rig(urls, FILES) as site:
                seconds.append(takeover(site, number))
    print(f"takeover: {spread(seconds)} s")


if __name__ == "__main__":
    main()
