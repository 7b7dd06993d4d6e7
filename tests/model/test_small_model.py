"""The starter job on a model with poor judgement. Whatever it does, the guard rails must hold."""

import shutil
from datetime import timedelta

from matins_cli.demo.sample import SampleService
from tests.model.smollm import serve
from tests.support.nodes import WorkerNode
from tests.support.site import REPOSITORY
from tests.support.waiting import wait_for

RUNS = 12


def test_twelve_runs_each_end_inside_their_limits_and_none_invents_a_write(site, monkeypatch):
    for folder in ("jobs", "skills"):
        shutil.copytree(REPOSITORY / folder, site.root / folder, dirs_exist_ok=True)
    site.apply()
    limits = site.fleet.versions.current(site.db, "inspection").job.limits

    with serve(site.root / "llama.log") as url, SampleService() as service:
        monkeypatch.setenv("SERVICES_URL", service.address)
        # No `context_window`: the server's own overflow errors have to be enough.
        model = {"name": "smollm2", "base_url": url, "timeout": "3m", "max_output_tokens": 96}
        site.config(models={"default": model | {"extra_body": {"tool_choice": "required"}}})
        worker = WorkerNode.start(site.settings, "worker")
        print("\nservice  outcome                      turns  tokens  tickets  calls")
        try:
            for number in range(RUNS):
                service.broken, before = number % 2 == 1, len(service.tickets)
                run = ended(site, site.fire("inspection"), limits.time)
                steps, tickets = site.steps(run), len(service.tickets) - before
                turns = sum(step.kind == "model" for step in steps)
                outcome = f"{run.verdict or run.state} {run.reason or ''}"
                calls = " ".join(
                    s.name + "!" * (s.status == "error") for s in steps if s.kind != "model"
                )
                health = "broken" if service.broken else "healthy"
                print(f"{health:8} {outcome:28} {turns:5} {run.tokens:7} {tickets:8}  {calls}")

                assert run.reason != "internal_error"
                assert (turns <= limits.turns, run.tokens <= limits.tokens) == (True, True)
                assert tickets <= limits.writes
                assert run.verdict != "acted" or tickets > 0
                assert run.verdict != "no-op" or tickets == 0
        finally:
            worker.container.child.kill()


def ended(site, run, time_limit):
    patience = (time_limit + timedelta(minutes=5)).total_seconds()
    return wait_for(lambda: (now := site.get(run)).finished_at and now, "the run to end", patience)
