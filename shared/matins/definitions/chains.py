"""Checks triggers against each other, within a job and from one job to another."""

from collections.abc import Collection, Mapping

from matins.definitions.documents import Faults
from matins.definitions.job import Job
from matins.errors import suggest


def chain_faults(name: str, jobs: Mapping[str, Job], all_names: Collection[str]) -> Faults:
    """`all_names` includes the jobs whose files did not load."""
    own, seen = jobs[name], dict[str, str | None]()
    for index, trigger in enumerate(own.triggers):
        source = trigger.source
        what = source.identity if source else trigger.schedule(name, own.zone, own.calendar).name
        if what in seen and (source or seen[what] != trigger.condition):
            yield ("triggers", index), f"two triggers are both {what!r}; merge them"
        seen[what] = trigger.condition
        if upstream := trigger.job:
            at = ("triggers", index, "job")
            if upstream.name not in all_names:
                yield at, f"there is no job {upstream.name!r}; {suggest(upstream.name, all_names)}"
            elif loop := _path(upstream.name, name, jobs, set()):
                yield at, f"this makes a loop ({' -> '.join([*loop, name])}); remove one link"
            elif upstream.step and upstream.name in jobs:
                steps = [step.id for step in jobs[upstream.name].steps]
                if upstream.step not in steps:
                    known = suggest(upstream.step, steps)
                    yield (*at, "step"), f"{upstream.name} has no step {upstream.step!r}; {known}"
        if queue := trigger.queue:
            at = ("triggers", index, "queue")
            for other, job in jobs.items():
                if other < name and job.trigger_named(queue.identity):
                    yield at, f"{other} reads this queue too, and each message goes to only one"


def _path(job: str, origin: str, jobs: Mapping[str, Job], seen: set[str]) -> list[str]:
    """The jobs by which `origin` comes to fire `job`, both included."""
    if job == origin:
        return [origin]
    seen.add(job)
    for trigger in jobs[job].triggers if job in jobs else ():
        unseen = trigger.job and trigger.job.name not in seen
        if trigger.job and unseen and (path := _path(trigger.job.name, origin, jobs, seen)):
            return [*path, job]
    return []
