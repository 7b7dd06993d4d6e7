"""Which jobs would gain from `reuse`, going by their latest runs."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from matins.app_context import AppContext
from matins.db.execution import lookups, steps
from matins.db.execution.runs import Run
from matins.db.execution.steps import Step, step_of
from matins.definitions.catalogue import Catalogue, SkillSpec
from matins.definitions.job_file import JobFile
from matins_cli.doctor.results import Result
from matins_worker.reuse.conditions import obstacle, why_never, without

_RUNS = 30
_FEWEST = 4
_MOST_IGNORED = 5

Reads = list[list[Any]]  # Each has its skill, its arguments and its result.


def would_gain(app: AppContext, files: list[JobFile], catalogue: Catalogue) -> Iterator[Result]:
    for file in files:
        job, journals = file.job, None
        for step in job.graph.steps.values():
            if not (agent := step.agent) or agent.reuse or agent.function or step.for_each:
                continue
            skills = catalogue.with_reads(job.read_only).allowed(agent.skills)
            if not why_never(job, agent, skills):
                journals = journals or _journals(app, next(iter(file.jobs)))
                own = [
                    (run, [s for s in all if step_of(s.position) == step.id])
                    for run, all in journals
                ]
                yield from _advice(file.name, step.id if job.steps else None, own, skills)


def _journals(app: AppContext, job: str) -> list[tuple[Run, list[Step]]]:
    """Scope by scope, oldest first."""
    done = (run for run in lookups.newest(app.db, [job], _RUNS) if run.verdict)
    in_order = sorted(done, key=lambda run: (run.scope, run.created_at))
    return [(run, steps.of_run(app.db, run.id)) for run in in_order]


def _advice(
    job: str, step: str | None, runs: list[tuple[Run, list[Step]]], skills: dict[str, SkillSpec]
) -> Iterator[Result]:
    pairs = [(one, next) for one, next in pairwise(runs) if one[0].scope == next[0].scope]
    alike = [
        (_reads(before), _reads(calls), sum(call.tokens for call in calls))
        for (first, before), (second, calls) in pairs
        if (first.input, first.memory) == (second.input, second.memory)
        and first.verdict != "blocked"
        and all(call.name in skills for call in before if call.kind == "read")
        and not obstacle(before, skills)
    ]
    differing = Counter(key for one, other, _ in alike for key in set(_differences(one, other)))
    noisy = sorted(key for key, count in differing.items() if count > len(alike) / 2)
    noisy = noisy if len(noisy) <= _MOST_IGNORED else []
    saved = [tokens for one, other, tokens in alike if without(one, noisy) == without(other, noisy)]
    if len(saved) >= max(_FEWEST, len(pairs) / 2):
        but = f", but for {', '.join(noisy)}," if noisy else ""
        setting = f"{{for: 6h, ignore: [{', '.join(noisy)}]}}" if noisy else "6h"
        yield Result(
            "warning",
            f"job {job}",
            f"{len(saved)} of its last {len(runs)} runs read the same{but} as the run before, "
            f"and spent {sum(saved):,} tokens on it.",
            f"Add `reuse: {setting}` to {f'the agent of {step}' if step else 'its agent'}"
            + (", if it need not notice those." if noisy else "."),
        )


def _reads(calls: list[Step]) -> Reads:
    return [[call.name, call.arguments, call.result] for call in calls if call.kind == "read"]


def _differences(one: Any, other: Any, key: str | None = None) -> Iterator[str]:
    """The innermost keys whose values differ."""
    if isinstance(one, dict) and isinstance(other, dict):
        for name in one.keys() & other.keys():
            yield from _differences(one[name], other[name], name)
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for pair in zip(one, other, strict=True):
            yield from _differences(*pair, key)
    elif key and one != other:
        yield key
