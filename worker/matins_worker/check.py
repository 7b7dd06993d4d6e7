"""Validates a workspace offline: its files, and that all that each job names exists."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from matins.errors import InvalidWorkspace, MatinsError, Problem, suggest
from matins.notify.channels import KINDS
from matins.settings import Settings
from matins.workspace.config import CONFIG_FILE, Config, read_config
from matins.workspace.documents import Faults, Location
from matins.workspace.job import Agent, Job
from matins.workspace.job_files import JobFile, load_jobs
from matins_worker.skills.catalogue import Catalogue, source_name
from matins_worker.skills.library import Library
from matins_worker.skills.protocol import SkillSpec

_THIN_BYTES = 20


@dataclass(frozen=True)
class Findings:
    jobs: list[JobFile]
    catalogue: Catalogue
    problems: list[Problem]
    warnings: list[str]

    def sound_jobs(self) -> list[JobFile]:
        """Raises unless every job is sound. A broken skill file that no job needs is no bar."""
        if self.problems:
            raise InvalidWorkspace(*self.problems, *self.catalogue.problems)
        return self.jobs


def check_workspace(settings: Settings, *, instead_of_config: Config | None = None) -> Findings:
    jobs, problems = load_jobs(settings, parts=True)
    config, config_problems = (
        (None, []) if instead_of_config else read_config(settings, _channel_faults)
    )
    problems += config_problems
    servers = (config or instead_of_config or Config()).mcp
    with Library(settings, lambda: servers) as library:
        catalogue = library.catalogue()
    warnings = [*map(str, catalogue.warnings), *_thin_descriptions(jobs, catalogue)]
    for file in jobs:
        faults = list(_skill_faults(file.job, catalogue))
        if config and not config_problems:  # Or what it lacks would make the jobs look wrong too.
            faults += [*_model_faults(file.job, config), *config.unknown_channels(file.job.notify)]
            warnings += _warnings(file, config)
        problems += [file.document.problem(*fault) for fault in faults]
    problems.sort(key=lambda problem: (problem.file, problem.line or 0))
    jobs = [file for file in jobs if file.whole]
    return Findings(jobs, catalogue, problems, list(dict.fromkeys(warnings)))


def _thin_descriptions(jobs: list[JobFile], catalogue: Catalogue) -> Iterator[str]:
    """A skill that only `steps` call needs none: no model chooses it."""
    by_steps = {step.skill for file in jobs for step in file.job.steps}
    offered = catalogue.allowed(
        [name for file in jobs if file.job.agent for name in file.job.skills]
    )
    for name, skill in catalogue.skills.items():
        # In bytes, so that a few Chinese characters count for the words that they are.
        if len(skill.description.encode()) < _THIN_BYTES and (
            name in offered or name not in by_steps
        ):
            yield (
                f"{source_name(skill.file)}: the description of {name} is too thin for a model "
                "to choose by; say what it does, and when to use it"
            )


def _channel_faults(config: Config) -> Faults:
    for name, channel in config.channels.items():
        try:
            KINDS[channel.type].check(channel)
        except ValueError as error:
            yield ("channels", name), f"channels.{name}: {error}"


def _skill_faults(job: Job, catalogue: Catalogue) -> Faults:
    for index, pattern in enumerate(job.skills):
        if lack := catalogue.lacks(pattern):
            yield ("agent", "skills", index) if job.agent else ("steps", index, "skill"), lack
    for index, step in enumerate(job.steps):
        if skill := catalogue.skills.get(step.skill):
            yield from _argument_faults(("steps", index, "with"), skill, list(step.arguments))
            for name in set(skill.parameters.get("required", [])) - set(step.arguments):
                yield ("steps", index), f"{skill.name} needs {name!r} in `with`"
    if job.agent:
        yield from _agent_faults(job.agent, catalogue)


def _agent_faults(agent: Agent, catalogue: Catalogue) -> Faults:
    allowed = catalogue.allowed(agent.skills)
    named: list[tuple[str, str | int, str]] = [("pin", name, name) for name in agent.pin]
    named += [("requires", index, name) for index, name in enumerate(agent.requires)]
    for key, place, name in named:
        if name not in allowed and not (name in agent.skills and catalogue.lacks(name)):
            message = f"`{key}` takes names of the job's own `skills`, and {name!r} is not one"
            yield ("agent", key, place), message
    for name in agent.pin.keys() & allowed.keys():
        yield from _argument_faults(("agent", "pin", name), allowed[name], list(agent.pin[name]))


def _argument_faults(at: Location, skill: SkillSpec, given: list[str]) -> Faults:
    known = skill.parameters["properties"]
    for name in given:
        if name not in known:
            yield (*at, name), f"{skill.name} has no parameter {name!r}; {suggest(name, known)}"


def _model_faults(job: Job, config: Config) -> Faults:
    if job.agent is None:
        return
    name = job.agent.model
    if name not in config.models and name != "default":
        known = suggest(name, {*config.models, "default"})
        yield ("agent", "model"), f"{CONFIG_FILE} has no model {name!r}; {known}"
        return
    limits = (job.limits.cost, job.limits.daily_cost, config.limits.daily_cost)
    if any(limit is not None for limit in limits):
        chain = config.chain(name) if name in config.models else []
        for unpriced in [model.name for model in chain if not model.price] if chain else [name]:
            yield ("limits",), f"a cost limit needs a `price` for {unpriced!r} in {CONFIG_FILE}"


def _warnings(file: JobFile, config: Config) -> Iterator[str]:
    job, path = file.job, file.document.file
    if job.agent and job.agent.model == "default":
        try:
            config.model("default")
        except MatinsError as error:  # The workers' environment may well supply it.
            yield str(error)
    routes = config.notify if job.notify.to is None else job.notify
    if not (routes.to or routes.problems_to or job.notify.problems_to):
        yield f"{path} has no channel, so nobody will hear if it fails: set `notify.to`"
    now = datetime.now(UTC)
    for schedule in job.schedules(file.name):
        if not schedule.first_slot(now):
            yield f"{path} has a trigger with no slot to come: {schedule.clock}"
    if why := job.calendar.gap_ahead(now.date()):
        yield f"{path}: {why}"
    if config.disowns(job.owner):
        yield f"{path} will be paused: its owner is not among the `owners` in {CONFIG_FILE}"
