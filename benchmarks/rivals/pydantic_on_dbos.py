"""That agent under its DBOS integration. Usage: pydantic_on_dbos.py PROMPT...

It first finishes what an earlier process left, and then prints how many seconds each run takes.
"""

import os
import sys
import time

from dbos import DBOS
from pydantic_ai.durable_exec.dbos import DBOSDurability

from rivals.pydantic_agent import build, open_ticket, service_health

tools = [DBOS.step()(each) for each in (service_health, open_ticket)]
agent = build(tools, capabilities=[DBOSDurability()])


@DBOS.workflow(name="inspect")
def inspect(prompt: str) -> str:
    return agent.run_sync(prompt).output.headline


if __name__ == "__main__":
    DBOS(
        config={
            "name": "benchmark",
            "application_version": "1",
            "system_database_url": os.environ["DATABASE_URL"],
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    for left in DBOS.list_workflows(status=["PENDING", "ENQUEUED"]):
        DBOS.retrieve_workflow(left.workflow_id).get_result()
    for prompt in sys.argv[1:]:
        started = time.monotonic()
        inspect(prompt)
        print(time.monotonic() - started, flush=True)
    DBOS.destroy()
