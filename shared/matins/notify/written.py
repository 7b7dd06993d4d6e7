"""A run's writes as a message lists them. The journal is the source, never the model."""

import json
from dataclasses import replace
from typing import Any

from matins.db.database import Sql
from matins.db.execution import steps
from matins.db.execution.runs import Run
from matins.db.execution.steps import WriteCall
from matins.redaction import MASK, is_secret_name, redact_data

_MOST_READ = 30
_MOST_LISTED = 10
_MOST_ARGUMENTS = 5
_MOST_CHARS = 100
_ENDINGS = {"ok": "", "duplicate": ": already done before", "unchanged": ": changed nothing"}


def writes_in_brief(sql: Sql, run: Run) -> tuple[str, ...]:
    """A line of Markdown for each."""
    calls = steps.first_writes(sql, run.id, _MOST_READ)
    # A model that repeats itself is no news, unless the write was really made again.
    news = [
        call
        for n, call in enumerate(calls)
        if call.status == "ok" or not any(_repeats(call, earlier) for earlier in calls[:n])
    ]
    more = len(news[_MOST_LISTED:]) + (calls[0].total - len(calls) if calls else 0)
    return (*map(_line, news[:_MOST_LISTED]), *[f"and {more:,} more"] * bool(more))


def _repeats(call: WriteCall, earlier: WriteCall) -> bool:
    return replace(call, status=earlier.status) == earlier


def call_in_brief(skill: str, arguments: dict[str, Any] | None) -> str:
    given = [
        f"{name}={MASK if is_secret_name(name) else _brief(value)}"
        for name, value in (arguments or {}).items()
    ]
    shown = given[:_MOST_ARGUMENTS] + ["…"] * (len(given) > _MOST_ARGUMENTS)
    return code_span(f"{skill}({', '.join(shown)})")


def _line(call: WriteCall) -> str:
    ending = f": failed with {code_span(_brief(call.error))}" if call.status == "error" else None
    return call_in_brief(call.name, call.arguments) + (ending or _ENDINGS[call.status])


def _brief(value: Any) -> str:
    text = json.dumps(redact_data(value), ensure_ascii=False)  # Once cut, a secret is not found.
    return text if len(text) <= _MOST_CHARS else f"{text[:_MOST_CHARS]}…"


def code_span(text: str) -> str:
    """Nothing inside a code span is markup, as long as it cannot close the span."""
    return "`{}`".format(" ".join(text.replace("`", "'").split()))
