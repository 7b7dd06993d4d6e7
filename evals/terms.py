"""What puts the plain agent on equal terms with Matins's own."""

from typing import Any

from matins.definitions.config import Model
from matins_worker.model import responses
from matins_worker.model.endpoint import at_openai
from matins_worker.model.quirks import Quirks

MOST_TURNS = 8


def on_responses(model: Model) -> bool:
    """OpenAI's current models refuse tools on chat completions."""
    if model.api == "auto":
        return at_openai(model) and responses.translates(model.extra_body)
    return model.api == "responses"


def plain_settings(model: Model) -> dict[str, Any]:
    settings = {"max_tokens": model.max_output_tokens, "parallel_tool_calls": False}
    if on_responses(model):
        return settings | {"openai_store": False}
    # llama.cpp makes parallel calls all the same with some templates, and the model then guesses.
    return settings | {"stop_sequences": ["</tool_call>"]}


def direct_settings(model: Model) -> dict[str, Any]:
    """With those that Matins adds itself to an agent function's calls."""
    added = model.model_dump(include={"temperature", "extra_body"}, exclude_defaults=True)
    if on_responses(model):
        quirks = Quirks("responses", takes_include=False)
        added["extra_body"] = responses.fitted({}, model.max_output_tokens, model, quirks)
    return plain_settings(model) | added | {"timeout": model.timeout.total_seconds()}
