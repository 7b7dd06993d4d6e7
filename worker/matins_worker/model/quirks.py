"""Parameters that a model turns out not to take, learnt from its own refusals."""

import re
from dataclasses import dataclass
from typing import Any

_LEAST_CAP = 256


@dataclass
class Quirks:
    # OpenAI's newer models refuse `max_tokens`, and many other servers know nothing else.
    cap_name: str = "max_tokens"
    highest_cap: int | None = None
    takes_temperature: bool = True

    def parameters(self, max_tokens: int, temperature: float | None) -> dict[str, Any]:
        chosen: dict[str, Any] = {self.cap_name: min(max_tokens, self.highest_cap or max_tokens)}
        if temperature is not None and self.takes_temperature:
            chosen["temperature"] = temperature
        return chosen

    def learn(self, refusal: str, sent: dict[str, Any]) -> bool:
        """True if the refusal was about something we sent, and can send differently."""
        cap = sent.get("max_tokens") or sent["max_completion_tokens"]
        if "temperature" in sent and "temperature" in refusal:
            self.takes_temperature = False
        elif "max_tokens" in sent and re.search(r"use .?max_completion_tokens", refusal, re.I):
            self.cap_name = "max_completion_tokens"
        elif cap > _LEAST_CAP and re.search(r"max_(completion_)?tokens|maxOutputTokens", refusal):
            self.highest_cap = cap // 2
        else:
            return False
        return True
