"""The `finish` tool. The model claims a verdict, and the journal decides it. Pure."""

import json
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ValidationError

from matins.db.execution.steps import NewStep
from matins.definitions.documents import Text
from matins.findings import SEVERITIES, Stated, worst_first
from matins.outcome import Outcome, Verdict
from matins_worker.agent.evidence import lacks_evidence
from matins_worker.agent.prompt import tool
from matins_worker.agent.structured import lenient
from matins_worker.findings.listed import Listed
from matins_worker.skills.catalogue import FINISH
from matins_worker.skills.signature import explain_arguments

_PARAMETERS: dict[str, Any] = {
    "verdict": {
        "type": "string",
        "enum": ["acted", "no-op", "blocked"],
        "description": "acted: you changed something with a tool. "
        "no-op: nothing needed changing. blocked: you could not do the job.",
    },
    "headline": {"type": "string", "description": "The finding, in one sentence."},
    "details": {"type": "string", "description": "What a reader needs beyond that."},
    "findings": {
        "type": "array",
        "description": "Each thing that is still wrong. An empty list means that all is well.",
        "items": {
            "type": "object",
            "properties": {
                "subject": {"type": "string", "description": "Its name, as the results give it."},
                "severity": {"type": "string", "enum": list(SEVERITIES)},
                "summary": {"type": "string", "description": "What is wrong, in one sentence."},
            },
            "required": ["subject", "severity", "summary"],
        },
    },
}
_MISSING = {
    "type": "array",
    "items": {"type": "string"},
    "description": "Facts that `details` requires and you could not find. Name them here and "
    "leave `details` out. Never make a value up.",
}

_NO_WRITE = (
    "You claimed `acted`, but no write has succeeded in this run. "
    "Make the change with a tool, or finish with `no-op` or `blocked`."
)


def _as_list(given: Any) -> Any:
    """Models also give the list as JSON text, or one finding by itself."""
    given = lenient(given) if isinstance(given, str) else given
    return [given] if isinstance(given, dict) else given


class _Claim(BaseModel):
    verdict: Verdict
    headline: Text
    details: Any = None
    missing: list[Text] | None = None
    findings: Annotated[list[Listed] | None, BeforeValidator(_as_list)] = None


def finish_tool(schema: dict[str, Any] | None) -> dict[str, Any]:
    parameters = {
        "type": "object",
        "properties": _PARAMETERS,
        "required": ["verdict", "headline", "findings"],
    }
    if schema:
        # A `$ref` is resolved from the root, which is now the tool's.
        details = {key: value for key, value in schema.items() if key != "$defs"}
        parameters |= {key: value for key, value in schema.items() if key == "$defs"}
        parameters["properties"] = _PARAMETERS | {"details": details, "missing": _MISSING}
    needs = " Give `details` unless you are blocked." if schema else ""
    return tool(FINISH, f"End the run and report its outcome.{needs}", parameters)


def judge(
    arguments: dict[str, Any],
    steps: Collection[NewStep],
    requires: Sequence[str],
    conform: Callable[[Any], Any] | None = None,
) -> Outcome | str:
    """The run's outcome, or an objection to send back to the model.

    `conform` turns the details into structured output, or raises ValueError.
    """
    try:
        claim = _Claim.model_validate(arguments)
    except ValidationError as error:
        return explain_arguments(error)
    headline = " ".join(claim.headline.split())
    if claim.missing:
        return Outcome.blocked("agent", headline, f"Missing: {'; '.join(claim.missing)}")
    if claim.verdict == "blocked":
        return Outcome.blocked("agent", headline, _as_text(claim.details))
    # The model's words are left out of these two: they are what cannot be trusted.
    if why := lacks_evidence(requires, steps):
        return Outcome.blocked("missing_evidence", why)
    writes = {step.status for step in steps if step.kind == "write"}
    if claim.verdict == "acted" and not writes - {"error"}:
        if not any(step.error == _NO_WRITE for step in steps):
            return _NO_WRITE
        return Outcome.blocked("unsupported_claim", "The agent claimed to act, but made no write.")
    try:
        output = conform(claim.details) if conform else None
    except ValueError as error:
        return (
            f"`details` does not follow its schema. {error}. Correct it, or list what is `missing`."
        )
    details = _as_text(output if conform else claim.details)
    verdict: Verdict = "acted" if "ok" in writes else "no-op"
    return Outcome(state="done", verdict=verdict, headline=headline, details=details, output=output)


def findings_in(arguments: dict[str, Any]) -> list[Stated] | None:
    """Of a `finish` that `judge` has accepted. None if it says nothing of them."""
    listed = _Claim.model_validate(arguments).findings
    return None if listed is None else worst_first(each.stated() for each in listed)


def _as_text(details: Any) -> str | None:
    if details is None or isinstance(details, str):
        return details
    return json.dumps(details, ensure_ascii=False, indent=2)
