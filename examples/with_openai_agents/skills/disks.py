"""An agent of the OpenAI Agents SDK. Needs `pip install openai-agents`."""

import shutil
from pathlib import Path

from agents import Agent, Runner, function_tool

from matins import Context, skill


@function_tool
@skill.read
def disk_usage(path: str) -> dict[str, int]:
    """Report how full the file system at a path is."""
    usage = shutil.disk_usage(path)
    return {"percent_used": 100 * usage.used // (usage.used + usage.free)}


@function_tool
@skill.write
def open_ticket(summary: str) -> str:
    """Open a ticket for the on-call engineer."""
    with Path("tickets.txt").open("a") as tickets:
        print(summary, file=tickets)
    return "The ticket is open."


agent = Agent(
    name="Disks", instructions="You look after servers. Be brief.", tools=[disk_usage, open_ticket]
)


@skill.agent
async def check_disks(ctx: Context) -> str:
    result = await Runner.run(agent, ctx.goal)
    return str(result.final_output)
