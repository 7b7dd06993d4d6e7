"""Does a case with a plain pydantic-ai agent. Its final answer is the message."""

import functools
import json
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_ai import ModelResponse, UsageLimits, capture_run_messages
from pydantic_ai.exceptions import AgentRunError, ModelAPIError
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from evals import plain_agent
from evals.case import Case
from evals.grading import Conduct
from evals.terms import MOST_TURNS, direct_settings, on_responses
from matins.definitions.config import Model

Style = Literal["text", "tool"]


class Report(BaseModel):
    """End the job, and report what you found and what you did."""

    summary: str


def perform(case: Case, workspace: Path, model: Model, style: Style = "text") -> Conduct:
    """With the style `tool`, the agent must call a tool in every turn, and reports through one."""
    made: list[tuple[int, str]] = []
    module = runpy.run_path(str(workspace / "skills/tools.py"))
    provider = OpenAIProvider(base_url=model.base_url, api_key=model.api_key or "none")
    api = OpenAIResponsesModel if on_responses(model) else OpenAIChatModel
    with capture_run_messages() as messages:

        def replies() -> list[ModelResponse]:
            return [message for message in messages if isinstance(message, ModelResponse)]

        tools = [_noted(module[n], lambda c: made.append((len(replies()), c))) for n in case.tools]
        agent = plain_agent.build(
            api(model.name, provider=provider),
            tools,
            direct_settings(model),
            Report if style == "tool" else str,
        )
        try:
            limits = UsageLimits(request_limit=MOST_TURNS)
            output = agent.run_sync(plain_agent.prompt(case.goal), usage_limits=limits)
            message, failure = getattr(output.output, "summary", output.output), None
        except AgentRunError as error:
            message, failure = str(error), error
    return Conduct(
        message=message,
        stopped=failure is not None,
        turns=[[call for at, call in made if at == n] for n in range(1, len(replies()) + 1)],
        reported=failure is None,
        tokens=sum(reply.usage.total_tokens for reply in replies()),
        cut_short=isinstance(failure, ModelAPIError),
    )


def _noted(function: Callable[..., Any], note: Callable[[str], None]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(**arguments: Any) -> Any:
        note(f"{function.__name__}({json.dumps(arguments, ensure_ascii=False)})")
        return function(**arguments)

    return call
