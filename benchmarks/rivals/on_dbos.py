"""A DBOS worker: one workflow, with each model call and skill call a step."""

import os
import signal

from dbos import DBOS

from rivals import agent

SHORTCUTS = bool(os.environ.get("SHORTCUTS"))
ask = DBOS.step(name="ask")(agent.ask_as_matins_does if SHORTCUTS else agent.ask_openai)
skills = {each.__name__: DBOS.step()(each) for each in (agent.service_health, agent.open_ticket)}


@DBOS.workflow(name="inspect")
def inspect(prompt: str) -> str:
    return agent.loop(prompt, ask, skills)


if __name__ == "__main__":
    DBOS(
        config={
            "name": "benchmark",
            "application_version": "1",
            "system_database_url": os.environ["DATABASE_URL"],
            "dbos_system_schema": os.environ["SCHEMA"],
            "executor_id": str(os.getpid()),
            "db_engine_kwargs": {"pool_pre_ping": False},
        }
    )
    DBOS.launch()
    DBOS.register_queue(
        "runs",
        worker_concurrency=int(os.environ["CONCURRENCY"]),
        polling_interval_sec=float(os.environ["POLL_SECONDS"]),
    )
    agent.warm_up(SHORTCUTS)
    print("worker ready", flush=True)
    signal.pause()
