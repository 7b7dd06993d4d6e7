"""Sorts a provider's errors by what can be done about them. Pure."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from matins.definitions.config import Model as ModelConfig
from matins.definitions.prices import Usage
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
_RAN_OUT = re.compile(
    r"(?=.*(output|max_\w*tokens)).*(\b(reached|ran out|was hit|truncated)\b|higher .?max_)",
    re.IGNORECASE,
)
_NO_CREDIT = ("insufficient_quota", "credit_balance_exhausted")
# Qwen gives a rate limit the code, and even the words, that OpenAI gives an empty account.
_ONLY_A_RATE = re.compile(r"#token-limit|(?<!free )allocated quota exceeded", re.IGNORECASE)
_RETIRED = re.compile(
    r"model\b.{0,80}\b(been|is|was) (deprecated|decommissioned|retired|shut down|no longer)",
    re.IGNORECASE,
)
_CHOOSE_ANOTHER = "Name a current one in MATINS_MODEL, or in its `name` in matins.yaml."


class ModelError(Exception):
    """The model gave no usable reply, and may give one later."""

    def __init__(
        self,
        message: str,
        *,
        maybe_billed: bool = False,
        wait: timedelta = timedelta(),
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.maybe_billed = maybe_billed
        self.wait = wait
        self.usage = usage  # If the provider said.


class ModelTimeout(ModelError):
    """Not worth waiting for twice on the same worker slot."""


class BreakerOpen(ModelError):
    """It was not called."""


class ModelRefused(ModelError):
    """The provider refused the request, and would refuse it again."""


class BadRequest(ModelRefused):
    """It may take the request in another form."""

    def __init__(self, message: str, status: int, said: str) -> None:
        super().__init__(message)
        self.status = status
        self.said = said  # The provider's own words.


class OutputRanOut(ModelRefused):
    """OpenAI reports a reply that was truncated while it was still reasoning as an error."""


class ContextOverflow(ModelRefused):
    def __init__(self, message: str, window: int | None) -> None:
        super().__init__(message)
        self.window = window


def classify(model: ModelConfig, status: int, body: Any, headers: Mapping[str, str]) -> ModelError:
    if isinstance(body, list) and body:  # Gemini wraps its error in a list.
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    fields = body if isinstance(body, dict) else {}
    said = " ".join(redact(str(fields.get("message") or body)).split())[:500]
    message = f"{model.name} answered HTTP {status}: {said}"
    if status != 429 and _OVERFLOW.search(str(body)):
        window = _WINDOW.search(str(body))
        return ContextOverflow(message, int(window[1]) if window else None)
    if status == 400 and _RAN_OUT.search(said):
        return OutputRanOut(message)
    # By its code: ordinary rate limits speak of "quota" too.
    no_credit = fields.get("code") in _NO_CREDIT or fields.get("type") in _NO_CREDIT
    if no_credit and not _ONLY_A_RATE.search(said):
        return ModelRefused(message)
    if status >= 500 or status in _PASSING_STATUSES:
        seconds = min(max(_seconds_asked(headers, str(body)), 0), _LONGEST_WAIT)
        return ModelError(message, wait=timedelta(seconds=seconds))
    if advice := _advice(redact(model.base_url), status, said, fields.get("code")):
        message = f"{message.rstrip('.')}. {advice}"
    if status in (400, 404, 405, 422):
        return BadRequest(message, status, said)
    return ModelRefused(message)


def in_a_200(model: ModelConfig, error: Any) -> ModelError:
    """A server that has already sent its status reports the real one inside, if at all."""
    code = error.get("code") if isinstance(error, dict) else None
    found = classify(model, code if isinstance(code, int) else 502, error, {})
    found.maybe_billed = not isinstance(found, ModelRefused)
    return found


def _advice(base_url: str, status: int, said: str, code: Any) -> str | None:
    if status == 401:
        return f"Check the API key for {base_url}."
    if status == 410 or _RETIRED.search(said):
        return f"The provider has retired this model. {_CHOOSE_ANOTHER}"
    if code == "model_not_found":
        return f"The model is misspelt, retired, or closed to this key. {_CHOOSE_ANOTHER}"
    if "/responses" in said:
        return "Set the model's `api` to `responses`, with an `extra_body` that suits that API."
    if status == 404:
        return f"Check the model's name and its base URL, {base_url}, which usually ends in /v1."
    return None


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
