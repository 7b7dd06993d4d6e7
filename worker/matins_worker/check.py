"""Validates a workspace offline: its files, and that all that each job names exists."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from matins.definitions.catalogue import Catalogue
from matins.definitions.config import CONFIG_FILE, Config, read_config
from matins.definitions.documents import Faults
from matins.definitions.doubts import doubts
from matins.definitions.job import Job
from matins.definitions.job_file import JobFile
from matins.definitions.job_files import load_jobs
from matins.definitions.ladder import may_answer
from matins.definitions.references import config_faults, questions_in, skill_faults
from matins.errors import InvalidWorkspace, MatinsError, Problem
from matins.notify.channels import KINDS
from matins.settings import Settings
from matins_worker.reuse.conditions import why_never
from matins_worker.skills.catalogue import source_name
from matins_worker.skills.library import Library

_THIN_BYTES = 20
_MOST_TOOLS = 128
_DEFINES_SKILL = re.compile(rb"^@skill\.(read|write|agent)\b", re.MULTILINE)


@dataclass(frozen=True)
class CheckedWorkspace:
    jobs: list[JobFile]
    catalogue: Catalogue
    problems: list[Problem]
    warnings: list[str]

    def sound_jobs(self) -> list[JobFile]:
        """Raises unless every job is sound. A broken skill file that no job needs is no bar."""
        if self.problems:
            raise InvalidWorkspace(*self.problems, *self.catalogue.problems)
        return self.jobs


def check_workspace(
    settings: Settings,
    *,
    instead_of_config: Config | None = None,
    shared_vars: Mapping[str, Any] | None = None,
) -> CheckedWorkspace:
    jobs, problems = load_jobs(settings, parts=True, shared_vars=shared_vars)
    config, flaws = (None, []) if instead_of_config else read_config(settings, _url_faults)
    problems += flaws
    with Library(settings, lambda: config or instead_of_config or Config()) as library:
        catalogue = library.catalogue()
    warnings = [*map(str, catalogue.warnings), *_thin_descriptions(jobs, catalogue)]
    warnings += _unread_files(settings.root, catalogue, {p for file in jobs for p in file.includes})
    for file in jobs:
        problems += (file.document.problem(*fault) for fault in skill_faults(file.job, catalogue))
        warnings += [*_too_many_tools(file, catalogue), *map(str, doubts(file))]
        warnings += [*map(str, file.problems(_unset_secrets)), *_never_reused(file, catalogue)]
        if config and not flaws:  # Or what it lacks would make the jobs look wrong too.
            problems += file.problems(partial(_config_faults, config))
            warnings += [
                w for name in file.jobs for w in _warnings(file.only(name), config, settings)
            ]
    problems.sort(key=lambda problem: (problem.file, problem.line or 0))
    whole = [file for file in jobs if file.whole]
    return CheckedWorkspace(
        whole, catalogue, list(dict.fromkeys(problems)), list(dict.fromkeys(warnings))
    )


def _config_faults(config: Config, name: str, job: Job) -> Faults:
    return config_faults(job, config)


def _unread_files(root: Path, catalogue: Catalogue, included: Collection[str]) -> Iterator[str]:
    for path in sorted(root.glob("jobs/[!.]*/*.y*ml")):
        yield f"{path.relative_to(root)} is not read: a job's file goes in jobs/ itself"
    for path in sorted([*root.glob("jobs/[!.]*"), *root.glob("calendars/[!.]*")]):
        is_read = path.suffix.lower() in (".yaml", ".yml", ".md")
        if path.is_file() and not is_read and str(path.relative_to(root)) not in included:
            yield f"{path.relative_to(root)} is not read: its name must end in .yaml"
    for path in sorted(root.glob("skills/[!.]*.py.txt")):
        yield f"{path.relative_to(root)} is not read: its name must end in .py"
    loaded = {skill.origin for skill in catalogue.everything.values()}
    for path in sorted(root.glob("skills/[!.]*/*.py")):
        if str(path) not in loaded and path.is_file() and _DEFINES_SKILL.search(path.read_bytes()):
            yield f"{path.relative_to(root)} is only a helper: import its skills one level up"


def _unset_secrets(_: str, job: Job) -> Faults:
    """The workers' environment may well have them. But a typing mistake would show only there."""
    for name in job.secrets or ():
        if name not in os.environ:
            why = f"`secrets` names {name}, which is not set here; the workers must have it"
            if alike := get_close_matches(name, os.environ, n=1, cutoff=0.85):
                why += f", unless you meant {alike[0]}"
            yield ("secrets",), why


def _never_reused(file: JobFile, catalogue: Catalogue) -> Iterator[str]:
    for at, step in file.job.placed_steps():
        if (agent := step.agent) and agent.reuse:
            skills = catalogue.with_reads(file.job.read_only).allowed(agent.skills)
            if why := why_never(file.job, agent, skills):
                place = (*at, "agent", "reuse")
                yield str(file.document.problem(place, f"no run can ever be reused: {why}"))


def _thin_descriptions(jobs: list[JobFile], catalogue: Catalogue) -> Iterator[str]:
    """A skill that only steps and functions call needs none: Matins offers it to no model."""
    steps = [step for file in jobs for _, step in file.job.placed_steps()]
    chosen = [step for step in steps if step.agent and not step.function]
    by_steps = {name for step in steps if step not in chosen for name in step.skills}
    by_steps |= {file.job.write_back.skill for file in jobs if file.job.write_back}
    offered = catalogue.allowed([name for step in chosen for name in step.skills])
    for name, skill in catalogue.skills.items():
        # In bytes, so that a few Chinese characters count for the words that they are.
        if len(skill.description.encode()) < _THIN_BYTES and (
            name in offered or name not in by_steps
        ):
            yield (
                f"{source_name(skill.file)}: the description of {name} is too thin for a model "
                "to choose by; say what it does, and when to use it"
            )


def _too_many_tools(file: JobFile, catalogue: Catalogue) -> Iterator[str]:
    for agent in (step.agent for _, step in file.job.placed_steps() if step.agent):
        if (count := len(catalogue.allowed(agent.skills)) + 1) > _MOST_TOOLS:
            yield (
                f"{file.document.file} offers a model {count} tools, `finish` included, and "
                f"OpenAI takes {_MOST_TOOLS}: narrow its `skills`"
            )


def _url_faults(config: Config) -> Faults:
    for name, channel in config.channels.items():
        try:
            KINDS[channel.type].check(channel)
        except ValueError as error:
            yield ("channels", name), f"channels.{name}: {error}"


def _warnings(file: JobFile, config: Config, settings: Settings) -> Iterator[str]:
    job, path = file.job, file.document.file
    if "default" in job.models:
        try:
            config.model("default")
        except MatinsError as error:  # The workers' environment may well supply it.
            yield str(error)
    routes = config.notify if job.notify.to is None else job.notify
    if not (routes.to or routes.problems_to or job.notify.problems_to):
        yield f"{path} has no channel, so nobody will hear if it fails: set `notify.to`"
    in_dev = settings.dev.urls.exists()  # It sets both variables for its own processes.
    for _, asking in questions_in(job):
        if not (in_dev or (settings.console_url and settings.link_secret)):
            yield (
                f"{path} asks people, and its messages will have no links to answer with unless "
                "MATINS_CONSOLE_URL and MATINS_LINK_SECRET are set"
            )
        elif not any(may_answer(c.person, asking.approvers) for c in config.channels.values()):
            yield f"{path}: its approvers get no links unless a channel has one as its `person`"
    if (job.notify.remind or job.notify.escalate) and not (job.findings or job.has_agents):
        yield f"{path} has no `findings` and no agent, so there is nothing to remind anyone of"
    calls_back = any(step.external and step.external.callback for step in job.steps)
    if calls_back and not (in_dev or settings.console_url):
        yield f"{path} has no `callback.url` to give out unless MATINS_CONSOLE_URL is set"
    now = datetime.now(UTC)
    for schedule in job.schedules(file.name):
        if not schedule.first_slot(now):
            yield f"{path} has a trigger with no slot to come: {schedule.clock}"
    if why := job.calendar.gap_ahead(now.date()):
        yield f"{path}: {why}"
    if config.disowns(job.owner):
        yield f"{path} will be paused: its owner is not among the `owners` in {CONFIG_FILE}"
