"""Sends a skill call to whatever carries it out."""

import math
from typing import Any

from matins.runs.outcome import Outcome
from matins.store.execution.steps import NewStep
from matins.store.execution.writes import call_id
from matins.workspace.catalogue import SkillSpec
from matins_worker.attempt import Attempt, Stop
from matins_worker.calls.builtins import call_builtin
from matins_worker.calls.writing import Writer


def call_skill(
    attempt: Attempt, position: str, skill: SkillSpec, arguments: dict[str, Any]
) -> NewStep:
    if attempt.stand_in and (played := attempt.stand_in.call(attempt, position, skill, arguments)):
        return played
    if skill.file is None:
        return call_builtin(attempt, position, skill, arguments)
    if wait := attempt.worker.traffic.closed_in(f"skill:{skill.name}", skill.timeout):
        raise Stop(Outcome.later(f"Waiting for the breaker of the skill {skill.name}.", wait))
    library = attempt.worker.library
    with library.host_for(skill, attempt.allow(math.inf), attempt.run.lane) as host:
        if skill.kind == "write" or position in attempt.intents:
            return Writer(attempt, host, skill).write(position, arguments)
        attempt.checkpoint_if_stale()  # A host can take seconds to come.
        key = call_id(attempt.run.id, position)
        reply = attempt.invoke(host, skill, arguments, key, timeout=attempt.allow(skill.timeout))
    return NewStep(
        kind="read",
        name=skill.name,
        arguments=arguments,
        status="ok" if reply.succeeded else "error",
        result=reply.value,
        error=reply.message or None,
    )
