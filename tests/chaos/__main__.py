"""Runs a fleet under random faults, and checks its promises. Run `make chaos`.

The seed fixes the events and the order of the faults. It cannot fix what each fault interrupts.
"""

import argparse
import itertools
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from matins.db.execution import writes
from matins.errors import DatabaseUnavailable
from matins.logs import configure_logs
from matins.operations import settling
from tests.chaos import sabotage
from tests.chaos.checks import Evidence
from tests.chaos.faults import Faults
from tests.chaos.receiver import Receiver
from tests.chaos.senders import ALL_DEEDS, Senders
from tests.chaos.stack import Stack
from tests.chaos.workspace import CLOCKS
from tests.support.waiting import wait_for

ROLES = (*["worker"] * 3, "beat", "beat", "console")
SECONDS_BETWEEN_FAULTS = 2.2
MOST_WAITING = 150
SECONDS_TO_SETTLE = 240
NEIGHBOURS_A_DEED = 8
HARMED = """SELECT concat_ws(' ', job, id, state, reason, 'in attempt', attempts) FROM runs
            WHERE job <> 'rogue' AND (attempts > 1 OR state <> 'done'
                OR EXISTS (SELECT FROM steps WHERE run_id = runs.id AND status = 'error'))"""
COUNTS = """SELECT count(*) AS admitted, count(*) FILTER (WHERE state IN ('queued', 'running')
                OR state = 'waiting' AND reason <> 'unknown_write') AS live,
                (SELECT count(*) FROM outbox WHERE state = 'pending') AS unsent
            FROM runs WHERE parent_id IS NULL"""


def calm(stack, senders, seed):
    """With no fault but the rogue job, so that whatever a neighbour loses is that job's doing."""
    chance, numbers = random.Random(f"calm {seed}"), itertools.count(-1, -1)
    for deed in chance.sample(ALL_DEEDS * 2, 2 * len(ALL_DEEDS)):
        for each in (deed, *[None] * NEIGHBOURS_A_DEED):
            senders.send(next(numbers), chance, each)
        wait_for(lambda: senders.approve() or stack.app.db.row(dict, COUNTS)["live"] < 30)
    settle(stack, senders)
    return stack.app.db.values(HARMED)


def storm(stack, senders, faults, wanted):
    """Sends events and injects faults until there have been enough of both."""
    counts = SimpleNamespace(admitted=0, live=0)
    give_up_at = time.monotonic() + 120 + max(wanted.runs / 4, wanted.faults * 10)

    def going():
        enough = counts.admitted >= wanted.runs and faults.are_enough(wanted.faults)
        return not enough and time.monotonic() < give_up_at

    def share_of_runs():
        return counts.admitted / wanted.runs

    def send():
        chance = random.Random(f"events {wanted.seed}")
        for number in itertools.takewhile(lambda _: going(), itertools.count()):
            senders.send(number, chance)
            while number % 10 == 0 and going():
                with suppress(DatabaseUnavailable):
                    vars(counts).update(stack.app.db.row(dict, COUNTS))
                senders.approve()
                if counts.live < MOST_WAITING:
                    break
                time.sleep(0.2)

    chance = random.Random(f"faults {wanted.seed}")
    with ThreadPoolExecutor(20) as threads:
        tasks = [threads.submit(send)]
        for name in itertools.takewhile(lambda _: not tasks[0].done(), faults.deck(chance)):
            tasks.append(threads.submit(faults.inject, name, random.Random(chance.random())))
            time.sleep(chance.uniform(0, 2 * SECONDS_BETWEEN_FAULTS))
            # On a slow machine, restarts would otherwise crowd out the runs.
            while going() and faults.done.total() - 10 > wanted.faults * share_of_runs():
                time.sleep(0.2)
    for task in tasks:
        task.result()
    return counts.admitted >= wanted.runs and faults.are_enough(wanted.faults)


def settle(stack, senders):
    """Whatever has not come to rest by the end of this is for the checks to report."""
    give_up_at = time.monotonic() + SECONDS_TO_SETTLE
    while time.monotonic() < give_up_at:
        senders.approve()
        counts = stack.app.db.row(SimpleNamespace, COUNTS)
        if not (counts.live or counts.unsent):
            return
        time.sleep(0.5)


def resolve_truthfully(stack, receiver):
    """As an operator would, from the receiver's own record. Returns how many there were."""
    unknown = writes.unknown(stack.app.db)
    time.sleep(max([0, *(write.until_deadline.total_seconds() for write in unknown)]))
    for write in unknown:
        happened = (write.arguments["strand"], write.arguments["n"]) in receiver.effects
        settling.resolve(stack.app, write.run_id, happened=happened, write_id=write.id, by="chaos")
    return len(unknown)


def run(wanted, folder):
    """Each check, with what broke it."""
    env = sabotage.broken_copy(wanted.broken, folder / "source") if wanted.broken else {}
    with Receiver(pause=0.04) as receiver, Stack(receiver, folder, ROLES, env) as stack:
        senders, faults = Senders(stack, receiver), Faults(stack, receiver)
        stack.apply(without=CLOCKS)
        found = {"the rogue job cost its neighbours nothing": calm(stack, senders, wanted.seed)}
        stack.apply()
        started = time.time()
        enough = storm(stack, senders, faults, wanted)
        clocks_ran = (started, time.time())
        behind = "SELECT count(*) FROM schedules WHERE next_slot < to_timestamp(:end)"
        with suppress(AssertionError):
            wait_for(lambda: not stack.app.db.value(behind, end=clocks_ran[1]))
        stack.apply(without=CLOCKS)

        found["the run was as large as was asked"], resolved = [] if enough else ["it was not"], 0
        # Once with the unknown writes waiting for a person, and again once a person has come.
        for _ in range(2):
            settle(stack, senders)
            evidence = Evidence(stack, receiver, senders, faults.thaws, clocks_ran)
            for name, check in evidence.checks().items():
                found[name] = list(dict.fromkeys([*found.get(name, ()), *check()]))
            resolved += resolve_truthfully(stack, receiver)
        takeovers = "SELECT count(*) FROM run_events WHERE note LIKE '%stopped renewing%'"
        endings = Counter(run.verdict or run.state for run in evidence.runs.values())
        print(
            f"seed {wanted.seed}: {len(evidence.runs):,} runs ({_listed(endings)}) and "
            f"{faults.done.total()} faults in {time.time() - started:.0f} s\n"
            f"faults: {_listed(faults.done)}\n"
            f"{receiver.effects.total():,} writes, {stack.app.db.value(takeovers):,} takeovers, "
            f"{resolved} writes resolved by hand, {len(evidence.stragglers)} late calls"
        )
    return found


def _listed(counts):
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()))


def main():
    options = argparse.ArgumentParser(prog="make chaos ARGS=", description=__doc__)
    options.add_argument("--seed", type=int, default=1)
    options.add_argument("--runs", type=int, default=5000)
    options.add_argument("--faults", type=int, default=100)
    options.add_argument("--break", dest="broken", choices=sabotage.BREAKAGES)
    wanted = options.parse_args()
    configure_logs("error")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each restart would compile Matins afresh.

    found = run(wanted, folder := Path(tempfile.mkdtemp(prefix="matins-chaos-")))
    for name, breaches in found.items():
        print(f"{'FAILED' if breaches else 'ok':8}{name}", f"({len(breaches)})" * bool(breaches))
        print(*(f"          {breach}\n" for breach in breaches[:5]), sep="", end="")
    if wanted.broken:
        caught = bool(found[sabotage.BREAKAGES[wanted.broken][0]])
        print(f"The broken {wanted.broken} was {'caught' if caught else 'NOT caught'}.")
    if not (caught if wanted.broken else not any(found.values())):
        sys.exit(f"The processes' logs are in {folder}")
    shutil.rmtree(folder)


main()
