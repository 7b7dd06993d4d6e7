"""What puts the plain agent on equal terms with Matins's own."""

from typing import Any

from matins.definitions.config import Model
from matins_worker.model.endpoint import at_openai

MOST_TURNS = 8


def on_responses(model: Model) -> bool:
    """OpenAI's current models refuse tools on chat completions."""
    return model.api == "responses" or (model.api == "auto" and at_openai(model))


def plain_settings(model: Model) -> dict[str, Any]:
    settings = {"max_tokens": model.max_output_tokens, "parallel_tool_calls": False}
    if on_responses(model):
        return settings | {"openai_store": False}
    # llama.cpp makes parallel calls all the same with some templates, and the model then guesses.
    return settings | {"stop_sequences": ["</tool_call>"]}
