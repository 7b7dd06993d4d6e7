"""Sorts a provider's errors by what can be done about them. Pure."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from matins.redaction import redact

_PASSING_STATUSES = (408, 409, 425, 429)
_LONGEST_WAIT = 3600

_OVERFLOW = re.compile(
    "context_length_exceeded|exceed_context_size_error"  # OpenAI, llama.cpp
    "|maximum context length|maximum model length"  # vLLM, DeepSeek, OpenRouter
    "|context length is only|max_tokens must be at least 1, got -"  # vLLM
    "|input token count.*exceeds"  # Gemini
    "|range of input length"  # Qwen
    "|exceeds the context (length|window)|(prompt|input) is too long",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:n_ctx\W+|maximum (?:context|model) length (?:is|of) |length is only "
    r"|tokens allowed \("
    r"|input length should be \[1, )(\d+)",
    re.IGNORECASE,
)


class ModelError(Exception):
    """The model gave no usable reply, and may give one later."""

    def __init__(
        self, message: str, *, maybe_billed: bool = False, wait: timedelta = timedelta()
    ) -> None:
        super().__init__(message)
        self.maybe_billed = maybe_billed
        self.wait = wait
        self.usage: tuple[int, int] | None = None  # Prompt and reply tokens, if it said.


class ModelTimeout(ModelError):
    """Not worth waiting for twice on the same worker slot."""


class ModelRefused(ModelError):
    """The provider refused the request, and would refuse it again."""


class BadRequest(ModelRefused):
    """It may take the request in another form."""


class ContextOverflow(ModelRefused):
    def __init__(self, message: str, window: int | None) -> None:
        super().__init__(message)
        self.window = window


def classify(name: str, status: int, body: Any, headers: Mapping[str, str]) -> ModelError:
    if isinstance(body, list) and body:  # Gemini wraps its error in a list.
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    fields = body if isinstance(body, dict) else {}
    said = " ".join(redact(str(fields.get("message") or body)).split())[:500]
    message = f"{name} answered HTTP {status}: {said}"
    if status != 429 and _OVERFLOW.search(str(body)):
        window = _WINDOW.search(str(body))
        return ContextOverflow(message, int(window[1]) if window else None)
    # By its code alone: ordinary rate limits speak of "quota" too.
    if "insufficient_quota" in (fields.get("code"), fields.get("type")):
        return ModelRefused(message)
    if status >= 500 or status in _PASSING_STATUSES:
        seconds = min(max(_seconds_asked(headers, str(body)), 0), _LONGEST_WAIT)
        return ModelError(message, wait=timedelta(seconds=seconds))
    return BadRequest(message) if status in (400, 422) else ModelRefused(message)


def _seconds_asked(headers: Mapping[str, str], body: str) -> float:
    number = r"\d+(\.\d+)?"
    if re.fullmatch(number, milliseconds := headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    if re.fullmatch(number, asked := headers.get("retry-after", "")):
        return float(asked)
    if in_body := re.search(rf"retryDelay\W+({number})s", body):  # Gemini sends no header.
        return float(in_body[1])
    try:
        return (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return 0
