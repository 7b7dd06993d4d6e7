"""The `finish` tool. The model claims a verdict, and the journal decides it. Pure."""

from collections.abc import Collection, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from matins.runs.outcome import Outcome, Verdict
from matins.store.execution.steps import NewStep
from matins.workspace.documents import Text
from matins_worker.agent.prompt import tool
from matins_worker.skills.catalogue import FINISH
from matins_worker.skills.signature import explain_arguments

FINISH_TOOL = tool(
    FINISH,
    "End the run and report its outcome.",
    {
        "type": "object",
        "properties": {
            "verdict": {
                "type": "string",
                "enum": ["acted", "no-op", "blocked"],
                "description": "acted: you changed something with a tool. "
                "no-op: nothing needed changing. blocked: you could not do the job.",
            },
            "headline": {"type": "string", "description": "The finding, in one sentence."},
            "details": {"type": "string", "description": "What a reader needs beyond that."},
        },
        "required": ["verdict", "headline"],
    },
)

_NO_WRITE = (
    "You claimed `acted`, but no write has succeeded in this run. "
    "Make the change with a tool, or finish with `no-op` or `blocked`."
)


class _Claim(BaseModel):
    verdict: Verdict
    headline: Text
    details: str | None = None


def missing_evidence(requires: Sequence[str], steps: Collection[NewStep]) -> list[str]:
    seen = {step.name for step in steps if step.kind != "model" and step.status != "error"}
    return [name for name in requires if name not in seen]


def judge(
    arguments: dict[str, Any], steps: Collection[NewStep], requires: Sequence[str]
) -> Outcome | str:
    """The run's outcome, or an objection to send back to the model."""
    try:
        claim = _Claim.model_validate(arguments)
    except ValidationError as error:
        return explain_arguments(error)
    headline = " ".join(claim.headline.split())
    if claim.verdict == "blocked":
        return Outcome.blocked("agent", headline, claim.details)
    # The model's words are left out of these two: they are what cannot be trusted.
    if missing := missing_evidence(requires, steps):
        return Outcome.blocked(
            "missing_evidence", f"The agent finished with no result from {', '.join(missing)}."
        )
    writes = {step.status for step in steps if step.kind == "write"}
    if claim.verdict == "acted" and not writes - {"error"}:
        if not any(step.error == _NO_WRITE for step in steps):
            return _NO_WRITE
        return Outcome.blocked("unsupported_claim", "The agent claimed to act, but made no write.")
    verdict: Verdict = "acted" if "ok" in writes else "no-op"
    return Outcome(state="done", verdict=verdict, headline=headline, details=claim.details)
