"""A loop written by hand, on chat completions."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from openai import OpenAI

from matins import Context, skill

client = OpenAI()


@skill.read
def disk_usage(path: str) -> dict[str, int]:
    """Report how full the file system at a path is."""
    usage = shutil.disk_usage(path)
    return {"percent_used": 100 * usage.used // (usage.used + usage.free)}


@skill.write
def open_ticket(summary: str) -> str:
    """Open a ticket for the on-call engineer."""
    with Path("tickets.txt").open("a") as tickets:
        print(summary, file=tickets)
    return "The ticket is open."


def as_tool(function: Callable[..., Any], parameter: str) -> Any:
    schema = {
        "type": "object",
        "properties": {parameter: {"type": "string"}},
        "required": [parameter],
    }
    described = {"name": function.__name__, "description": function.__doc__, "parameters": schema}
    return {"type": "function", "function": described}


FUNCTIONS: dict[str, Callable[..., Any]] = {"disk_usage": disk_usage, "open_ticket": open_ticket}
TOOLS = [as_tool(disk_usage, "path"), as_tool(open_ticket, "summary")]


@skill.agent
def check_disks(ctx: Context) -> str | None:
    messages: list[Any] = [{"role": "user", "content": ctx.goal}]
    while True:
        reply = client.chat.completions.create(model="default", messages=messages, tools=TOOLS)
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            assert call.type == "function"
            result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
            messages.append(
                {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}
            )
