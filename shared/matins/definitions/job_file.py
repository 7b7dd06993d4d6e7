"""One job file, read into a job, or into one for each of its instances."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic_core import to_jsonable_python

from matins.definitions.documents import Document, Faults
from matins.definitions.includes import Includer
from matins.definitions.instances import Instance, read_instances
from matins.definitions.job import Job
from matins.definitions.variables import Filler, Use, unknown_var
from matins.definitions.yaml_tree import Location
from matins.errors import InvalidWorkspace, Problem, some_of

_MOST_NAMED = 3
_MOST_PROBLEMS = 5


@dataclass(frozen=True, kw_only=True)
class Definition:
    """What is stored as a version."""

    name: str
    job: Job  # Where there are instances, the first of them.
    source: str
    # The text of each other file that is part of the job's version, by its path.
    includes: dict[str, str]
    shared_vars: dict[str, Any] = field(default_factory=dict)  # Those it takes from matins.yaml.
    instances: dict[str, Job] = field(default_factory=dict)  # By their names as jobs.

    @property
    def jobs(self) -> dict[str, Job]:
        """Those that run."""
        return self.instances or {self.name: self.job}


@dataclass(frozen=True, kw_only=True)
class JobFile(Definition):
    document: Document
    unused_vars: frozenset[str] = frozenset()
    # False for what could be read of a file with mistakes. It is only good for finding more.
    whole: bool = True
    instance_of: str | None = None  # Set by `only`.

    def only(self, name: str) -> Self:
        """As if one of its `jobs` had a file to itself."""
        of = self.name if self.instances else None
        return replace(self, name=name, job=self.jobs[name], instances={}, instance_of=of)

    def problems(self, faults_of: Callable[[str, Job], Faults]) -> list[Problem]:
        """What is wrong with any of its `jobs`."""
        at_fault = self.document.problem
        return merged({n: [at_fault(*f) for f in faults_of(n, j)] for n, j in self.jobs.items()})


def merged(found: Mapping[str, Iterable[Problem]]) -> list[Problem]:
    """Each problem once. One that only some instances have names them."""
    having = defaultdict(list)
    for name, problems in found.items():
        for problem in dict.fromkeys(problems):
            having[problem].append(name)
    common = [problem for problem, names in having.items() if len(names) == len(found)]
    rest = [(problem, names) for problem, names in having.items() if len(names) < len(found)]
    shown = [
        replace(p, message=f"{p.message} (in {some_of(n, _MOST_NAMED)})")
        for p, n in rest[:_MOST_PROBLEMS]
    ]
    if more := len(rest) - len(shown):
        shown.append(replace(shown[-1], message=f"and {more:,} more, in other instances"))
    return common + shown


def read_job_file(
    name: str, document: Document, includer: Includer, shared_vars: Mapping[str, Any]
) -> tuple[JobFile | None, list[Problem]]:
    """As much as can be read, and every mistake."""
    data = document.tree.data if isinstance(document.tree.data, dict) else {}
    own = to_jsonable_python(data["vars"]) if isinstance(data.get("vars"), dict) else {}
    instances: list[Instance | None] = [None]
    try:
        if "instances" in data:
            defaults = {**shared_vars, **own}
            known = {*defaults, *re.findall(r"\bvars\.(\w+)", document.text)}
            instances = [
                *read_instances(document, includer.settings, includer.text, defaults, known)
            ]
    except InvalidWorkspace as error:
        return None, list(error.problems)

    reader = _Reader(name, document, includer, shared_vars, own)
    read = {f"{name}.{each.name}" if each else name: reader.read(each) for each in instances}
    problems = merged({each: problems for each, (_, problems) in read.items()})
    if not (jobs := {each: job for each, (job, _) in read.items() if job}):
        return None, problems
    first = next(iter(jobs.values()))
    problems += (document.problem(*fault) for fault in first.faults())
    file = JobFile(
        name=name,
        job=first,
        source=document.text,
        includes=includer.used,
        shared_vars=reader.taken,
        instances={} if name in jobs else jobs,
        document=document,
        unused_vars=frozenset(reader.unused),
        whole=not problems,
    )
    return file, problems


@dataclass
class _Reader:
    name: str
    document: Document
    includer: Includer
    shared: Mapping[str, Any]
    own: Mapping[str, Any]
    taken: dict[str, Any] = field(default_factory=dict)
    unused: set[str] = field(default_factory=set)
    _uses: list[tuple[Location, Use]] | None = None

    def read(self, instance: Instance | None) -> tuple[Job | None, list[Problem]]:
        given = {**self.own, **(instance.vars if instance else {})}
        name = f"{self.name}.{instance.name}" if instance else self.name
        filler = Filler(name, instance.name if instance else None, {**self.shared, **given})
        self.includer.chars = 0
        job, problems = self.document.read(
            Job, expand=filler, context=self.includer, keys=lambda key: key != "instances"
        )
        if job is None:
            return None, problems
        if self._uses is None:  # A run's templates are the same in every instance.
            self._uses = [(at, Use.of([template])) for at, template in job.templates()]
        uses = [Use.of(filler.templates), *(use for _, use in self._uses)]
        sees_all = bool(job.functions)

        def is_used(key: str) -> bool:
            return sees_all or any(key in use for use in uses)

        # Only those that it uses, so that a change to any other makes no new version.
        taken = {k: v for k, v in self.shared.items() if k not in given and is_used(k)}
        self.taken |= taken
        self.unused |= {key for key in given if not is_used(key)}
        problems += (self.document.problem(*f) for f in self._unknown({**self.shared, **given}))
        if values := taken | given:
            job = job.model_copy(update={"vars": dict(sorted(values.items()))})
        return job, problems

    def _unknown(self, values: Mapping[str, Any]) -> Faults:
        optional = {key for _, use in self._uses or () for key in use.optional}
        for at, use in self._uses or ():
            for key in sorted(use.keys - optional - values.keys()):
                yield at, unknown_var(key, values)
