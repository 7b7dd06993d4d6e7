"""Puts the skills of many files, and the built-in ones, under one set of names."""

from collections.abc import Iterable

from matins.definitions.catalogue import EVERYDAY, Catalogue, SkillSpec
from matins.errors import Problem
from matins_worker.skills.builtins import BUILTINS
from matins_worker.skills.protocol import MCP

FINISH = "finish"


def source_name(file: str | None) -> str:
    """As a person would look for it."""
    if file and file.startswith(MCP):
        return f"matins.yaml (mcp.{file.removeprefix(MCP)})"
    if file and file.startswith(EVERYDAY):
        return f"matins.yaml (skills.{file.removeprefix(EVERYDAY)})"
    return f"skills/{file}"


def combine(files: Iterable[Catalogue]) -> Catalogue:
    """A name that two skills claim goes to neither: guessing could call the wrong write."""
    skills: dict[str, SkillSpec] = {}
    everyday: dict[str, SkillSpec] = {}
    problems: list[Problem] = []
    warnings: list[Problem] = []
    refused = {FINISH}
    # An agent's file is slow to import, so its skills are called from another where they can be.
    for file in sorted(files, key=lambda file: bool(file.functions)):
        problems += file.problems
        warnings += file.warnings
        for name, skill in file.everything.items():
            if skill.is_everyday:
                everyday[name] = skill
                continue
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
    skills = BUILTINS | everyday | skills
    return Catalogue.of((s for s in skills.values() if s.name not in refused), problems, warnings)
