"""Whether a run can stand in for the next, as far as that can be told beforehand. Pure."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from matins.db.execution.steps import NewStep
from matins.definitions.catalogue import SkillSpec
from matins.definitions.job import Job
from matins.definitions.steps import Agent
from matins.definitions.templates import names_used

_MONTH = r"""((jan|feb)(r?uary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?
    |(sept?|oct|nov|dec)((em|o)ber)?)"""
_DATE_OR_TIME = re.compile(
    rf"""(?<![\d.])(
        (19|20)\d\d[-/.年]\d\d?(?![\d]) | \d\d?[-/.]\d\d?[-/.](19|20)\d\d(?!\d)
        | 20\d\d[01]\d[0-3]\d(\d{{4}}|\d{{6}})?(?!\d)
        | (?<![\w:])[012]?\d:[0-5]\d(?!\d) | \b\d\d?\ ?[ap]m\b
        | [12]\d{{9}}(\d{{3}}){{0,3}}(?!\d)  # Since 1970, in seconds or in less.
        | \b{_MONTH}\ \d{{1,4}}\b | \b\d\d?\ {_MONTH}\b
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_OF_ONE_RUN = {"now", "slot", "window"}


def digest(value: Any, ignore: Collection[str] = ()) -> str:
    text = json.dumps(without(value, ignore), sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def without(value: Any, keys: Collection[str]) -> Any:
    if keys and isinstance(value, dict):
        return {key: without(item, keys) for key, item in value.items() if key not in keys}
    if keys and isinstance(value, list):
        return [without(item, keys) for item in value]
    return value


def obstacle(calls: Sequence[NewStep], skills: Mapping[str, SkillSpec]) -> str | None:
    """Why a run with these calls cannot be reused, as the end of a sentence about it."""
    for call in calls:
        # Even one that changed nothing, since it might now.
        if call.kind == "write" and not (call.status == "duplicate" and call.key):
            return f"called {call.name}, which is a write"
        if call.kind == "read" and call.status == "error":
            return f"had a read of {call.name} fail"
        if call.kind == "read" and _DATE_OR_TIME.search(
            json.dumps(call.arguments, ensure_ascii=False)
        ):
            return f"read {call.name} with a date or a time among its arguments"
    read = {call.name for call in calls if call.kind == "read"}
    return (
        None
        if any(_sees_the_world(skills[name]) for name in read & skills.keys())
        else "made no read"
    )


def why_never(job: Job, agent: Agent, skills: Mapping[str, SkillSpec]) -> str | None:
    """`skills` are the agent's."""
    of_one_run = _OF_ONE_RUN | ({"key"} if not job.key else set())
    if not any(map(_sees_the_world, skills.values())):
        return "its agent has no read skill"
    if used := of_one_run & names_used([agent.prompts, agent.pin]):
        return f"its prompt or its `pin` uses `{min(used)}`, which is new in every run"
    if used := of_one_run & names_used(job.memory.save):
        return f"`memory.save` uses `{min(used)}`, so the memory is new in every run"
    for name in filter(skills.__contains__, agent.requires):
        if skills[name].kind == "write" and not skills[name].key:
            return f"it requires {name}, a write with no key"
        if agent.approval and name in agent.approval.skills and skills[name].kind == "read":
            return f"it requires {name}, which a person must approve each time"
    return None


def _sees_the_world(skill: SkillSpec) -> bool:
    return skill.kind == "read" and skill.file is not None and not skill.is_instructions
