"""What the built-in skills do. They are Matins's own code, so they run in the worker."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from matins.notify.messages import Message, post
from matins.runs import memory
from matins.store.database import Transaction
from matins.store.execution.steps import NewStep
from matins_worker.attempt import Attempt
from matins_worker.calls.guards import as_repeat, require_room_to_write
from matins_worker.calls.recall import recall
from matins_worker.skills import builtins
from matins_worker.skills.hosted.signature import explain_arguments
from matins_worker.skills.protocol import SkillSpec


def call_builtin(
    attempt: Attempt, position: str, skill: SkillSpec, arguments: dict[str, Any]
) -> NewStep:
    step = NewStep(kind=skill.kind, name=skill.name, arguments=arguments)
    try:
        return _HANDLERS[skill.name](attempt, position, step)
    except ValidationError as error:
        return replace(step, status="error", error=explain_arguments(error))


def memory_changes(attempt: Attempt) -> dict[str, Any]:
    """What the run has saved so far. It lives in the journal until the verdict commits it."""
    saves = (s for s in attempt.journal.values() if (s.kind, s.status) == ("memory", "ok"))
    return {key: value for step in saves for key, value in step.arguments["changes"].items()}


def _notify(attempt: Attempt, position: str, step: NewStep) -> NewStep:
    report = builtins.Notify.model_validate(step.arguments)
    if repeat := as_repeat(attempt, step):
        return repeat
    to = attempt.version.job.notify.to
    if not (attempt.worker.fleet.config().notify.to if to is None else to):
        return replace(step, status="error", error="Nothing was sent: the job has no channel.")
    require_room_to_write(attempt, step.name)
    headline = " ".join(report.headline.split())
    message = Message(event="message", headline=headline, details=report.details).about(attempt.run)

    def queue(tx: Transaction) -> None:
        attempt.checkpoint(tx)
        post(tx, message, attempt.version, news=True, once=(attempt.run.id, position))

    attempt.atomically(queue)
    return replace(step, result={"queued": True})


def _memory_with(attempt: Attempt, changes: dict[str, Any]) -> dict[str, Any]:
    return memory.merged(attempt.version.job.memory.initial, attempt.names["memory"], changes)


def _read_memory(attempt: Attempt, position: str, step: NewStep) -> NewStep:
    return replace(step, result=_memory_with(attempt, memory_changes(attempt)))


def _save_memory(attempt: Attempt, position: str, step: NewStep) -> NewStep:
    changes = memory_changes(attempt) | builtins.SaveMemory.model_validate(step.arguments).changes
    if why := memory.excess(_memory_with(attempt, changes), attempt.settings):
        attempt.atomically(
            lambda tx: memory.alert_memory_full(tx, attempt.version, attempt.run, why)
        )
        return replace(step, status="error", error=f"Not saved, because with this change {why}.")
    return replace(step, result={"kept": "if this run succeeds"})


_HANDLERS: dict[str, Callable[[Attempt, str, NewStep], NewStep]] = {
    "notify": _notify,
    "recall": recall,
    "read_memory": _read_memory,
    "save_memory": _save_memory,
}
