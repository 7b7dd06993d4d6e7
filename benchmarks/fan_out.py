"""How a `for_each` grows: 100 items against 1,000, on one real worker. Run `make bench-fan-out`."""

from matins.app_context import AppContext
from matins.db.execution import runs
from matins.runs.admission import fire
from matins.runs.firing import Firing
from rig import rig, running_servers, spread, until

SIZES = (100, 1000)
ROUNDS = 5
SKILL = """
from matins import skill

@skill.write(idempotent=True)
def store(row: dict[str, int | str]) -> int:
    return int(row["id"])
"""
# The list is in the input, so that an item which loaded all of it would show.
JOB = {
    "owner": "benchmark",
    "limits": {"writes": max(SIZES)},
    "steps": [
        {"id": "work", "for_each": "input.rows", "skill": "store", "with": {"row": "{{ item }}"}}
    ],
}


def seconds_for(app: AppContext, size: int) -> float:
    rows = [{"id": number, "text": "x" * 200} for number in range(size)]
    run = fire(app, "fan", Firing(trigger="manual", input={"rows": rows}))
    finished_at = until(lambda: runs.get(app.db, run.id).finished_at, every=0.2)
    run = runs.get(app.db, run.id)
    if run.output != list(range(size)):
        raise SystemExit(f"the run went wrong: {run.headline}")
    return (finished_at - run.created_at).total_seconds()


def main() -> None:
    files = {"skills/store.py": SKILL, "jobs/fan.yaml": JOB}
    with running_servers() as urls, rig(urls, files) as site:
        site.start("worker")
        seconds_for(site.app, SIZES[0])  # Starts the skill hosts.
        rounds = [[seconds_for(site.app, size) for size in SIZES] for _ in range(ROUNDS)]
    columns = [*zip(*rounds, strict=True), [large / small for small, large in rounds]]
    for name, values in zip(
        (*(f"{size} items, s" for size in SIZES), "ratio"), columns, strict=True
    ):
        print(f"{name}: {spread(values)}")


if __name__ == "__main__":
    main()
