"""What a model turns out to need, learnt from its own refusals. Pure."""

import re
from dataclasses import dataclass, replace
from typing import Any

from matins_worker.model.replies import Api

_LEAST_CAP = 256
CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_NAMES_THE_CAP = re.compile(r"max_?(completion_|output_?)?tokens", re.IGNORECASE)


@dataclass(frozen=True)
class Quirks:
    api: Api
    stream: bool = False
    # OpenAI refuses `max_tokens`, and DeepSeek and Ollama silently ignore its successor.
    cap_name: str = "max_tokens"
    highest_cap: int | None = None
    takes_temperature: bool = True
    takes_stream_options: bool = True
    takes_include: bool = True
    takes_own_items: bool = True
    tools_without_reasoning: bool = False
    wants_signatures: bool = False
    wants_reasoning: bool = False

    def after(self, refusal: str, sent: dict[str, Any]) -> "Quirks | None":
        """What to try next, if the refusal was about something that can be sent differently."""
        for field, words, change in _REMEDIES:
            changed = replace(self, **change)
            if field in sent and changed != self and re.search(words, refusal, re.IGNORECASE):
                return changed
        cap = cap_in(sent)
        if cap > _LEAST_CAP and _NAMES_THE_CAP.search(refusal) and self.highest_cap != cap // 2:
            return replace(self, highest_cap=cap // 2)
        return None


def cap_in(body: dict[str, Any]) -> int:
    return int(min(body[name] for name in CAPS if body.get(name)))


# A field that was sent, the words of a refusal, and what to change.
_REMEDIES: tuple[tuple[str, str, dict[str, Any]], ...] = (
    ("temperature", "temperature", {"takes_temperature": False}),
    ("max_tokens", r"use .?max_completion_tokens", {"cap_name": "max_completion_tokens"}),
    ("stream_options", "stream_options|include_usage", {"takes_stream_options": False}),
    ("model", r"only supports? stream|non-streaming|stream must be .*true", {"stream": True}),
    ("include", r"encrypted content is not supported|\binclude\b", {"takes_include": False}),
    (
        "input",
        r"could not be (verified|decrypted)|item with id|required.*item",
        {"takes_own_items": False},
    ),
    ("tools", r"(?=.*\btools\b).*reasoning_effort.*\bnone\b", {"tools_without_reasoning": True}),
    ("messages", "thought.?signature", {"wants_signatures": True}),
    (
        "messages",
        "reasoning_content.*(passed back|missing)|missing.*reasoning_content",
        {"wants_reasoning": True},
    ),
)
