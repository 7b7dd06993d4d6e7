"""One pydantic-ai agent, for Matins and for DBOS. Its write can be made to hang half-way."""

import os
import time
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_ai import Agent, ToolOutput


class Report(BaseModel):
    verdict: str
    headline: str


def service_health(service: str) -> dict[str, str]:
    """Report how a service is doing."""
    return {"service": service, "status": "failing"}


def open_ticket(service: str, summary: str) -> str:
    """Open a ticket for a service."""
    folder = Path(os.environ["WORLD"])
    with (folder / "tickets").open("a") as tickets:
        print(service, summary, file=tickets)
    while (folder / "hang").exists():
        time.sleep(0.05)
    return "opened"


def build(tools: list[Any], **options: Any) -> Agent[None, Report]:
    output = ToolOutput(Report, name="finish")
    return Agent("openai-chat:default", name="inspect", tools=tools, output_type=output, **options)
