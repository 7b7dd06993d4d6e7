"""What an agent function costs, and what a kill in the middle of its write does, beside DBOS.

Run `make bench-functions`.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matins.db.execution import runs
from matins.db.execution.runs import Run
from matins.embedded.scratch import Urls
from matins.outcome import is_at_rest
from matins.processes import Child
from matins.runs.admission import fire
from matins.runs.firing import Firing
from rig import Rig, rig, running_servers, spread, until
from stub import prompt, running_stub

HERE = Path(__file__).parent
ROUNDS, CALLS, RUNS = 5, 100, 10
PRELOAD = "httpx2 pydantic_ai pydantic_ai.models.openai pydantic_ai.providers.openai"

TIMING = """
import statistics, time
from openai import OpenAI
from matins import skill

@skill.agent
def timing(ctx):
    through, direct = OpenAI(), OpenAI(base_url=ctx.input["url"])
    messages = [{"role": "user", "content": ctx.input["prompt"] + " word" * ctx.input["words"]}]
    calls = {
        "direct": lambda: direct.chat.completions.create(model="m", messages=messages),
        "chat completions": lambda: through.chat.completions.create(model="m", messages=messages),
        "Responses, translated": lambda: through.responses.create(model="m", input=messages),
    }
    seconds = {name: [] for name in calls}
    for _ in range(ctx.input["calls"]):
        for name, call in calls.items():
            started = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(each) for name, each in seconds.items()}
"""
INSPECTING = """
import os
import _agent
from matins import skill

service_health, open_ticket = skill.read(_agent.service_health), skill.write(_agent.open_ticket)
agent = _agent.build([service_health, open_ticket])

if os.environ.get("READS_BACK"):
    @open_ticket.reconcile
    def find_ticket():
        return "opened" if open(os.environ["WORLD"] + "/tickets").read() else None

@skill.agent
def inspect(ctx):
    return agent.run_sync(ctx.input["prompt"]).output.headline
"""


@contextmanager
def workspace(urls: Urls, function: str, source: str, **settings: Any) -> Iterator[Rig]:
    limits = {"turns": 10_000, "tokens": 10**9, "daily_tokens": 10**10}
    skills = [name for name in ("service_health", "open_ticket") if name in source]
    agent = {"function": function, "skills": skills}
    job = {"owner": "benchmark", "agent": agent, "limits": limits}
    files = {"jobs/job.yaml": job, "skills/own.py": source}
    files["skills/_agent.py"] = (HERE / "rivals/pydantic_agent.py").read_text()
    with rig(urls, files, **settings) as site:
        yield site


def at_rest(site: Rig, run: Run) -> Run:
    return until(
        lambda: (
            now if is_at_rest((now := runs.get(site.app.db, run.id)).state, now.reason) else None
        )
    )


def start(site: Rig, **input: Any) -> Run:
    return fire(site.app, "job", Firing(trigger="manual", input=input))


def added_to_a_call(urls: Urls, stub: str) -> None:
    with workspace(urls, "timing", TIMING) as site:
        site.start("worker")
        for words in (200, 20_000):
            given = {"url": stub, "prompt": prompt("timing"), "words": words, "calls": CALLS}
            rounds = [at_rest(site, start(site, **given)).output for _ in range(ROUNDS)]
            for name in [*rounds[0]][1:]:
                added = [1000 * (each[name] - each["direct"]) for each in rounds]
                print(f"added to a call of {words:,} words, {name}: {spread(added, 1)} ms")


def on_dbos(urls: Urls, *prompts: str, **options: Any) -> Child:
    env = os.environ | {"DATABASE_URL": urls.database}
    program = [sys.executable, "-m", "rivals.pydantic_on_dbos", *prompts]
    return Child(program, cwd=HERE, env=env, **options)


def whole_runs(urls: Urls) -> None:
    """The first run of each is left out."""
    for name, preload in (("Matins", "httpx2"), ("Matins, preloaded", PRELOAD)):
        with workspace(urls, "inspect", INSPECTING, skill_preload=preload) as site:
            site.start("worker")
            done = [at_rest(site, start(site, prompt=prompt(str(n)))) for n in range(RUNS + 1)]
            if {run.verdict for run in done} != {"acted"}:
                raise SystemExit(done[-1].headline)
            times = [(r.finished_at - r.created_at) for r in done[1:] if r.finished_at]
            print(f"a run, {name}: {spread([1000 * each.total_seconds() for each in times], 0)} ms")
    child = on_dbos(urls, *(prompt(str(n)) for n in range(RUNS + 1)), stdout=subprocess.PIPE)
    lines = child.process.communicate()[0].split()[-RUNS:]
    print(f"a run, DBOS: {spread([1000 * float(line) for line in lines], 0)} ms")


def killed_in_a_write(urls: Urls, world: Path) -> None:
    tickets, hang = world / "tickets", world / "hang"

    def prepare() -> None:
        tickets.write_text("")
        hang.touch()

    def kill(process: Child) -> None:
        until(tickets.read_text)
        process.kill()
        hang.unlink()

    def report(name: str, ending: object) -> None:
        print(
            f"killed in a write, {name}: {len(tickets.read_text().splitlines())} tickets; {ending}"
        )

    for name, env in (("Matins", {}), ("Matins, with a read-back", {"READS_BACK": "1"})):
        with workspace(urls, "inspect", INSPECTING, lease_seconds=2) as site:
            prepare()
            run = start(site, prompt=prompt(name[:6]))
            kill(site.start("worker", env=env))
            site.start("worker", env=env)
            run = at_rest(site, run)
            report(name, f"{run.verdict or run.state} ({run.reason})")
    prepare()
    kill(on_dbos(urls, prompt("killed"), stdout=subprocess.DEVNULL))
    again = on_dbos(urls)
    report("DBOS", "it failed" if again.process.wait() else "it succeeded")


def main() -> None:
    with running_servers() as urls, running_stub() as stub, tempfile.TemporaryDirectory() as world:
        os.environ.update(OPENAI_BASE_URL=stub.url, OPENAI_API_KEY="none", WORLD=world)
        added_to_a_call(urls, stub.url)
        whole_runs(urls)
        killed_in_a_write(urls, Path(world))


if __name__ == "__main__":
    main()
