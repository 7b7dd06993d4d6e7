"""Validates a workspace offline: its files, and that each job's skills and model exist."""

from collections.abc import Iterator
from dataclasses import dataclass

from matins.errors import InvalidWorkspace, MatinsError, Problem
from matins.settings import Settings
from matins.workspace.config import Config, load_config
from matins.workspace.job_files import JobFile, load_jobs
from matins_worker.skills.catalogue import Catalogue
from matins_worker.skills.library import Library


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


def check_workspace(settings: Settings, config: Config | None = None) -> Findings:
    jobs, problems = load_jobs(settings)
    try:
        config = config or load_config(settings)
    except InvalidWorkspace as error:
        problems += error.problems
    with Library(settings) as library:
        catalogue = library.catalogue()
    warnings: list[str] = []
    for file in jobs:
        problems += _skill_problems(file, catalogue)
        try:
            if config:
                config.model(file.job.agent.model)
        except MatinsError as error:
            if file.job.agent.model == "default":  # The workers' environment may well supply it.
                warnings.append(str(error))
            else:
                problems.append(file.document.problem(("agent", "model"), str(error)))
    return Findings(jobs, catalogue, problems, list(dict.fromkeys(warnings)))


def _skill_problems(file: JobFile, catalogue: Catalogue) -> Iterator[Problem]:
    agent = file.job.agent
    for index, pattern in enumerate(agent.skills):
        if lack := catalogue.lacks(pattern):
            yield file.document.problem(("agent", "skills", index), lack)
    allowed = {*catalogue.allowed(agent.skills), *agent.skills}
    for index, name in enumerate(agent.requires):
        if name not in allowed or any(sign in name for sign in "*?["):
            message = f"`requires` takes names of the job's own `skills`, and {name!r} is not one"
            yield file.document.problem(("agent", "requires", index), message)
