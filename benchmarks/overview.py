"""The overview with 20 jobs and with 2,000. Run `make bench-overview`."""

import statistics
from contextlib import ExitStack

import httpx2

from history import FILL_SPEND, milliseconds, signed_in
from rig import rig, running_servers

ROUNDS = 31
JOB = {"owner": "benchmark", "triggers": [{"every": "1h"}], "agent": {"goal": "Look."}}
PATHS = {"overview": "/", "a search": "/?q=job1", "a tag": "/?tag=team3"}
# Thirty runs of each job in the last day. Those of one job in a hundred have all failed.
FILL = """
    INSERT INTO runs (id, job, version, key, trigger, input, lane, trace_id, state, verdict, reason,
                      headline, lock_name, max_attempts, time_left, attempts, tokens,
                      created_at, started_at, finished_at)
    SELECT gen_random_uuid(), name, 1, 'key-' || n, 'clock', '{}', 'default', md5(name || n),
           CASE WHEN fails THEN 'failed' ELSE 'done' END, CASE WHEN NOT fails THEN 'no-op' END,
           CASE WHEN fails THEN 'skill_error' END, 'Looked.', name, 5, '15m', 1, 1500, at, at, at
    FROM (SELECT name, mod(row_number() OVER (ORDER BY name), 100) = 1 AS fails
          FROM jobs WHERE NOT has_instances) each, generate_series(1, 30) n,
    LATERAL (SELECT now() - n * interval '45 min' AS at) it"""


def separate(count: int) -> dict[str, object]:
    return {f"jobs/job{n}.yaml": JOB | {"tags": [f"team{n % 10}"]} for n in range(count)}


def instances(count: int) -> dict[str, object]:
    listed = {f"job{n}": {"team": f"team{n % 10}"} for n in range(count)}
    return {"jobs/all.yaml": JOB | {"tags": ["{{ vars.team }}"], "instances": listed}}


def main() -> None:
    fleets = {"20": separate(20), "2,000": separate(2000), "instances": instances(2000)}
    clients: list[httpx2.Client] = []
    with running_servers() as urls, ExitStack() as stack:
        for files in fleets.values():
            site = stack.enter_context(rig(urls, files))
            for statement in (FILL, FILL_SPEND, "VACUUM ANALYZE"):
                site.app.db.execute(statement)
            clients.append(signed_in(site))
        print(f"{'median ms':12}", *(f"{name:>10}" for name in fleets))
        for name, path in PATHS.items():
            probes = [lambda c=c, p=path: c.get(p).raise_for_status() for c in clients]
            rounds = [[*map(milliseconds, probes)] for _ in range(ROUNDS)]
            medians = map(statistics.median, zip(*rounds, strict=True))
            print(f"{name:12}", *(f"{median:10.1f}" for median in medians))


if __name__ == "__main__":
    main()
