"""What an agent can usefully do next, for a model whose reply the server has to constrain. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from matins.db.execution.steps import NewStep
from matins.definitions.catalogue import SkillSpec
from matins_worker.agent import prompt
from matins_worker.agent.evidence import lacks_evidence, why_no_write
from matins_worker.model.constraint import Choice, Constraint
from matins_worker.skills.catalogue import FINISH

# Not a name that a skill can have. As a verdict, small models give `blocked` for any bad news.
_GIVE_UP = "give up"


def next_action(
    goal: str,
    tools: Sequence[dict[str, Any]],
    skills: Mapping[str, SkillSpec],
    requires: Sequence[str],
    steps: Sequence[NewStep],
) -> Constraint:
    """`tools` are as the model is offered them."""
    parameters = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    calls = [_unpinned(step, parameters) for step in steps if step.kind != "model"]
    reads = [name for name, skill in skills.items() if skill.kind == "read"]
    writes = [name for name, skill in skills.items() if skill.kind == "write"]

    useful = [
        Choice(name, name, parameters[name], several=bool(parameters[name]["properties"]))
        for name in skills
        if not _exhausted(name, bool(parameters[name]["properties"]), calls)
        and not (name in writes and why_no_write(name, requires, calls, ()))
    ]
    untried = [name for name in reads if all(call.name != name for call in calls)]
    if reads and (not calls or {*requires} & {*untried}):
        first = [each for each in useful if each.name in reads]
        if any(each.several for each in first):
            return Constraint(first, prompt.WHAT_TO_READ, "asked_about")
        return Constraint(first, prompt.WHICH_READ)

    left = [*untried, *(each.name for each in useful if each.name in writes)]
    written = [call for call in calls if call.kind == "write"]
    left_failed = written and written[-1].status == "error"
    if not (left_failed or lacks_evidence(requires, calls)):
        useful.append(_ending(FINISH, "acted" if written else "no-op", parameters[FINISH]))
    useful.append(_ending(_GIVE_UP, "blocked", parameters[FINISH]))
    return Constraint(useful, prompt.what_next(goal, calls, left), "reasoning")


def _unpinned(call: NewStep, parameters: Mapping[str, Any]) -> NewStep:
    """The model is reminded of its calls, and must not see what the job has pinned."""
    if not isinstance(call.arguments, dict):  # It was refused, and has only the model's own text.
        return call
    offered = parameters.get(call.name, {}).get("properties", {})
    return replace(call, arguments={k: v for k, v in call.arguments.items() if k in offered})


def _exhausted(name: str, has_parameters: bool, calls: Sequence[NewStep]) -> bool:
    """It has told all that it can, or the model has just repeated a call to it."""
    own = [call for call in calls if call.name == name]
    if not has_parameters and any(call.status == "ok" for call in own):
        lately = takewhile(lambda call: call is not own[-1], reversed(calls))
        return not any(call.is_fresh_write for call in lately)
    return any(own[-1] is calls[-1] and call.arguments == own[-1].arguments for call in own[:-1])


def _ending(name: str, verdict: str, finish: dict[str, Any]) -> Choice:
    """The journal knows whether it acted, and small models guess."""
    properties = finish["properties"] | {"verdict": {"const": verdict}}
    return Choice(name, FINISH, finish | {"properties": properties}, several=False)
