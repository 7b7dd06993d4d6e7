"""The loop and the skills, as one would write them with no Matins."""

import gc
import importlib
import json
import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

Message = dict[str, Any]


def service_health(service: str) -> dict[str, Any]:
    return {"service": service, "healthy": False, "error_rate": 0.31}


def open_ticket(service: str, summary: str) -> dict[str, Any]:
    return {"ticket": 1, "service": service}


def _tool(name: str, *parameters: str) -> dict[str, Any]:
    properties = {each: {"type": "string"} for each in parameters}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


TOOLS = [
    _tool("service_health", "service"),
    _tool("open_ticket", "service", "summary"),
    _tool("finish", "verdict", "headline"),
]


def ask_openai(messages: list[Message]) -> Message:
    completion = _openai().chat.completions.create(model="stub", messages=messages, tools=TOOLS)
    return dict(completion.choices[0].message.model_dump(exclude_none=True))


def ask_as_matins_does(messages: list[Message]) -> Message:
    from matins_worker.model import endpoint

    request = {"messages": messages, "tools": TOOLS}
    answer = endpoint.post(
        _model(), "/chat/completions", request, timeout=60, max_bytes=10**7, trace_id="0"
    )
    return dict(answer["choices"][0]["message"])


@cache
def _openai() -> Any:
    from openai import OpenAI

    return OpenAI(base_url=os.environ["MODEL_URL"], api_key="none")


@cache
def _model() -> Any:
    from matins.definitions.config import Model

    return Model(name="stub", base_url=os.environ["MODEL_URL"])


def warm_up(shortcuts: bool) -> None:
    """Import the client, and then set the garbage collector as Matins's worker does."""
    if shortcuts:
        importlib.import_module("matins_worker.model.endpoint")
    else:
        _openai().chat.completions.with_raw_response  # noqa: B018
    gc.freeze()
    gc.set_threshold(10_000)


def loop(
    prompt: str, ask: Callable[[list[Message]], Message], skills: Mapping[str, Callable[..., Any]]
) -> str:
    messages: list[Message] = [{"role": "user", "content": prompt}]
    while True:
        messages.append(reply := ask(messages))
        for call in reply["tool_calls"]:
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            if name == "finish":
                return str(arguments["headline"])
            result = json.dumps(skills[name](**arguments))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
