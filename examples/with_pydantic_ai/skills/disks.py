"""A pydantic-ai agent. Needs `pip install "pydantic-ai-slim[openai]"`."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from pydantic_ai import Agent

from matins import Context, skill

agent = Agent("openai:default", instructions="You look after servers. Be brief.")


@agent.instructions
def the_time() -> str:
    return f"It is {datetime.now(UTC)}."


@agent.tool_plain
@skill.read
def disk_usage(path: str) -> dict[str, int]:
    """Report how full the file system at a path is."""
    usage = shutil.disk_usage(path)
    return {"percent_used": 100 * usage.used // (usage.used + usage.free)}


@agent.tool_plain
@skill.write
def open_ticket(summary: str) -> str:
    """Open a ticket for the on-call engineer."""
    with Path("tickets.txt").open("a") as tickets:
        print(summary, file=tickets)
    return "The ticket is open."


@skill.agent
def check_disks(ctx: Context) -> str:
    return agent.run_sync(ctx.goal).output
