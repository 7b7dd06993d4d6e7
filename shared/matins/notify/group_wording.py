"""What the message of a group of instances says. Pure."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from matins.db.system.alert_groups import Group
from matins.errors import some_of
from matins.notify.findings.wording import NO_FINDINGS
from matins.notify.messages import Message
from matins.notify.written import code_span

_MOST_NAMED = 20


def facts_of(group: Group) -> dict[str, object]:
    return {"raised": [*group.raised], "recovered": [*group.recovered], "open": len(group.open)}


def summary(group: Group, taken: Sequence[Message]) -> Message:
    """Of the messages that the group has taken in, the troubles first."""
    first = taken[0] if group.open or not group.recovered else taken[-1]
    message = replace(first, cause=group.cause, instances=facts_of(group))
    if [*group.raised] == group.open and len(group.open) == 1 and not group.recovered:
        return message
    message = replace(message, job=group.job, scope=None, key=None, findings=NO_FINDINGS)
    message = replace(message, writes=_writes(group, taken), files=())
    parts = []
    if not first.recovered:
        what = {"failed": "failed", "overdue": "fell behind", "message": "had this notice"}
        verb = what.get(first.event) or (
            "got blocked" if first.verdict == "blocked" else "fell short"
        )
        headline = f"{_counted(group.raised)} of {group.job} {verb}: {first.headline}"
        parts.append(
            f"Instances: {_named(group, group.raised)}. The text above is that of {first.job}."
        )
        # Such as `matins resume JOB`, which then takes them all.
        parts.append((first.details or "").replace(f" {first.job}`", f" {group.job}`"))
    else:
        rest = f", and {len(group.open):,} not yet." if group.open else ". None is left in trouble."
        headline = f"{_counted(group.recovered)} of {group.job} recovered{rest}"
        message = replace(message, run=None, trace_id=None, verdict=None, reason=None)
        if group.raised:
            untold = _named(group, group.raised)
            parts.append(f"These had the trouble too, and you had not been told: {untold}.")
            parts.append(f"The text of {taken[0].job} was: {taken[0].headline}")
    if group.recovered:
        parts.append(f"Recovered: {_named(group, group.recovered)}.")
    if with_files := {str(each.job) for each in taken if each.files}:
        parts.append(f"These left files, which `matins files` has: {_named(group, with_files)}.")
    if group.open and set(group.open) != set(group.raised):
        parts.append(
            f"In this trouble now, {len(group.open):,} in all: {_named(group, group.open)}."
        )
    if group.open and group.raised:
        parts.append("Any more with the same cause will be reported together, within an hour.")
    return replace(message, headline=headline, details="\n\n".join(filter(None, parts)))


def deserted(group: Group) -> Message:
    return Message(
        event="message",
        job=group.job,
        instance_of=group.job,
        headline=f"The instances of {group.job} that were in trouble are disabled or removed.",
        recovered=True,
        cause=group.cause,
        instances=facts_of(group),
    )


def _writes(group: Group, taken: Sequence[Message]) -> tuple[str, ...]:
    lines = [f"{code_span(str(each.job))}: {line}" for each in taken for line in each.writes]
    more = len(lines[_MOST_NAMED:])
    rest = f"and {more:,} more: see `matins runs {group.job}`"
    return (*lines[:_MOST_NAMED], *[rest] * bool(more))


def _counted(members: Collection[str]) -> str:
    return "1 instance" if len(members) == 1 else f"{len(members):,} instances"


def _named(group: Group, members: Collection[str]) -> str:
    names = [member.removeprefix(f"{group.job}.") for member in sorted(members)]
    return some_of(names, _MOST_NAMED)
