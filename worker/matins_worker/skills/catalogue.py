"""The skills that loaded, what is wrong with the rest, and which of them a job may call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from matins.errors import Problem, suggest
from matins_worker.skills.builtins import BUILTINS
from matins_worker.skills.protocol import MCP, SkillSpec

FINISH = "finish"


@dataclass(frozen=True)
class Catalogue:
    skills: dict[str, SkillSpec] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def allowed(self, patterns: Sequence[str]) -> dict[str, SkillSpec]:
        return {
            name: skill
            for name, skill in sorted(self.skills.items())
            if name in patterns
            or (not skill.by_name_only and any(fnmatchcase(name, p) for p in patterns))
        }

    def lacks(self, pattern: str) -> str | None:
        """Why nothing here answers to this name or glob, or None if something does."""
        if self.allowed([pattern]):
            return None
        return f"unknown skill {pattern!r}; {suggest(pattern, self.skills)}"


def source_name(file: str | None) -> str:
    """As a person would look for it."""
    if file and file.startswith(MCP):
        return f"matins.yaml (mcp.{file.removeprefix(MCP)})"
    return f"skills/{file}"


def combine(files: Iterable[Catalogue]) -> Catalogue:
    """A name that two skills claim goes to neither: guessing could call the wrong write."""
    skills: dict[str, SkillSpec] = {}
    problems: list[Problem] = []
    warnings: list[Problem] = []
    refused = {FINISH}
    for file in files:
        problems += file.problems
        warnings += file.warnings
        for name, skill in file.skills.items():
            first = skills.setdefault(name, skill)
            if name == FINISH or first.origin != skill.origin:
                other = (
                    "the agent's own tool"
                    if name == FINISH
                    else f"one in {source_name(first.file)}"
                )
                message = f"the skill {name} has the same name as {other}; rename it"
                problems.append(Problem(source_name(skill.file), None, message))
                refused.add(name)
    # The workspace's own skill wins, so that a new built-in never changes an existing job.
    skills = BUILTINS | skills
    return Catalogue(
        {name: s for name, s in skills.items() if name not in refused}, problems, warnings
    )
