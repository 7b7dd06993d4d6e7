"""Checks triggers against each other, within a job and from one job to another."""

from collections.abc import Collection, Mapping

from matins.definitions.documents import Faults
from matins.definitions.job import Job
from matins.definitions.triggers import Upstream
from matins.errors import suggest


class Chains:
    def __init__(
        self,
        jobs: Mapping[str, Job],
        instances: Mapping[str, Collection[str]],
        unread: Collection[str] = (),
    ) -> None:
        """`jobs` are those that run. `instances` names them for each job that has some, and
        `unread` are the jobs whose files did not load.
        """
        self._jobs, self._instances, self._unread = jobs, instances, unread
        self._names = {*jobs, *instances, *unread}
        # Not the instances: each of thousands could be compared with thousands of others.
        self._hints = self._names.difference(*instances.values())
        self._first_readers: dict[str, str] = {}
        for name in sorted(jobs):
            for queue in filter(None, (trigger.queue for trigger in jobs[name].live_triggers)):
                self._first_readers.setdefault(queue.identity, name)
        self._lead_to_no_loop: set[str] = set()

    def faults(self, name: str) -> Faults:
        own, seen = self._jobs[name], dict[str, str | None]()
        schedules = iter(own.schedules(name))
        for index, trigger in enumerate(own.triggers):
            source = trigger.source
            what = source.identity if source else next(schedules).name
            if what in seen and (source or seen[what] != trigger.condition):
                yield ("triggers", index), f"two triggers are both {what!r}; merge them"
            seen[what] = trigger.condition
            if upstream := trigger.job:
                for below, fault in self._upstream_faults(name, upstream):
                    yield ("triggers", index, "job", *below), fault
            reads = trigger.queue and own.enabled and self._first_readers[what]
            if reads and reads != name:
                why = f"{reads} reads this queue too, and each message goes to only one"
                yield ("triggers", index, "queue"), why

    def _upstream_faults(self, name: str, upstream: Upstream) -> Faults:
        other = upstream.name
        if other not in self._names:
            if not any(other.startswith(f"{each}.") for each in self._unread):
                yield (), f"there is no job {other!r}; {suggest(other, self._hints)}"
        elif loop := self._path(other, name, set()):
            yield (), f"this makes a loop ({' -> '.join([*loop, name])}); remove one link"
        elif upstream.step and other not in self._unread:
            job = self._jobs[next(iter(self._instances.get(other, [other])))]
            if upstream.step not in (steps := [step.id for step in job.steps]):
                hint = suggest(upstream.step, steps)
                yield ("step",), f"{other} has no step {upstream.step!r}; {hint}"

    def _path(self, job: str, origin: str, seen: set[str]) -> list[str]:
        """The jobs by which `origin` comes to fire `job`, both included."""
        if job == origin:
            return [origin]
        if job in seen or job in self._lead_to_no_loop:
            return []
        seen.add(job)
        triggers = self._jobs[job].triggers if job in self._jobs else []
        before = [*self._instances.get(job, ()), *(t.job.name for t in triggers if t.job)]
        for each in before:
            if path := self._path(each, origin, seen):
                return [*path, job]
        # Or thousands of jobs would each walk through another's thousands of instances.
        if self._lead_to_no_loop.issuperset(before):
            self._lead_to_no_loop.add(job)
        return []
