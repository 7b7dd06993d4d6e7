"""A bare Celery worker, which records nothing: the floor."""

import os

from celery import Celery, signals

from rivals import agent

app = Celery("benchmark", broker=os.environ.get("BROKER_URL"))
app.conf.update(task_acks_late=True, task_ignore_result=True, worker_prefetch_multiplier=1)


@app.task(name="inspect")
def inspect(prompt: str) -> str:
    skills = {each.__name__: each for each in (agent.service_health, agent.open_ticket)}
    return agent.loop(prompt, agent.ask_as_matins_does, skills)


@signals.worker_ready.connect
def _ready(**_: object) -> None:
    agent.warm_up(shortcuts=True)
    os.write(1, b"worker ready\n")


if __name__ == "__main__":
    app.worker_main(["worker", "--pool=threads", "--concurrency=32", f"--hostname={os.getpid()}"])
