"""The skills that loaded, what is wrong with the rest, and which of them a job may call."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal, Self

from matins.errors import Problem, suggest

MANIFEST = "skill.md"  # In any letter case.
# The `file` of an everyday skill is this and its place in the `skills` section of matins.yaml.
EVERYDAY = "builtin:"
_WHAT_TO_ADD = {
    **dict.fromkeys(("fetch_page", "fetch_feed"), "web: {hosts: [example.com]}"),
    **dict.fromkeys(("read_file", "list_files"), "files: {folders: [reports]}"),
    "query_database": 'databases: {orders: "${ORDERS_URL}"}',
}


@dataclass(frozen=True, kw_only=True)
class SkillSpec:
    name: str
    kind: Literal["read", "write", "memory", "agent"]
    description: str
    parameters: dict[str, Any]
    timeout: float = 0
    policy: Literal["resend", "reconcile", "ask"] = "resend"
    key: str | None = None
    key_ttl: float = 0
    by_name_only: bool = False  # No glob grants it.
    # What offers it, and what it is called there. One that runs in the worker has no file.
    file: str | None
    tool: str
    # What defines it. Two files can offer one skill, where one imports it from the other.
    origin: str

    @property
    def is_script(self) -> bool:
        return self._is_of_a_folder and self.tool == "run"

    @property
    def is_instructions(self) -> bool:
        return self._is_of_a_folder and self.tool == "read"

    @property
    def is_everyday(self) -> bool:
        return (self.file or "").startswith(EVERYDAY)

    @property
    def _is_of_a_folder(self) -> bool:
        return (self.file or "").lower().endswith(f"/{MANIFEST}")


class BareSkill(SkillSpec):
    """To be called without the decorators above it, which have run in an agent function."""


@dataclass(frozen=True)
class Catalogue:
    skills: dict[str, SkillSpec] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    functions: dict[str, SkillSpec] = field(default_factory=dict)  # Each `@skill.agent`.

    @classmethod
    def of(
        cls,
        specs: Iterable[SkillSpec],
        problems: Sequence[Problem] = (),
        warnings: Sequence[Problem] = (),
    ) -> Self:
        skills = {spec.name: spec for spec in specs}
        functions = {name: skills.pop(name) for name, s in [*skills.items()] if s.kind == "agent"}
        return cls(skills, [*problems], [*warnings], functions)

    @property
    def everything(self) -> dict[str, SkillSpec]:
        """Skills and functions share one set of names."""
        return self.skills | self.functions

    def allowed(self, patterns: Sequence[str]) -> dict[str, SkillSpec]:
        return {
            name: skill
            for name, skill in sorted(self.skills.items())
            if name in patterns
            or (not skill.by_name_only and any(fnmatchcase(name, p) for p in patterns))
        }

    def with_reads(self, scripts: Sequence[str]) -> "Catalogue":
        """As a job sees it that declares these scripts `read_only`."""
        found = (self.skills[name] for name in scripts if name in self.skills)
        reads = {s.name: replace(s, kind="read", policy="resend") for s in found if s.is_script}
        return replace(self, skills=self.skills | reads) if reads else self

    def lacks(self, pattern: str) -> str | None:
        """Why nothing here answers to this name or glob, or None if something does."""
        if self.allowed([pattern]):
            return None
        if pattern in self.functions:
            return f"{pattern} is a @skill.agent, so name it as `agent: {{function: {pattern}}}`"
        broken = dict.fromkeys(problem.file for problem in self.problems)
        if section := _WHAT_TO_ADD.get(pattern):
            how = f"{pattern} is off until matins.yaml has `skills: {{{section}}}`"
            return how + (f"; if yours is in {' or '.join(broken)}, fix that" if broken else "")
        if broken:
            return f"unknown skill {pattern!r}; if it is in {' or '.join(broken)}, fix that first"
        unknown = f"unknown skill {pattern!r}; {suggest(pattern, self.skills)}"
        if pattern.startswith("run_") and pattern.isidentifier():
            command = f"{pattern.removeprefix('run_')}: {{run: [PROGRAM, ...], description: ...}}"
            unknown += f" (for a command, matins.yaml needs `skills: {{commands: {{{command}}}}}`)"
        return unknown

    def lacks_function(self, name: str) -> str | None:
        if name in self.functions:
            return None
        if name in self.skills:
            return f"{name} is a skill; a `function` must have @skill.agent"
        if broken := dict.fromkeys(problem.file for problem in self.problems):
            return f"unknown function {name!r}; if it is in {' or '.join(broken)}, fix that first"
        known = suggest(name, self.functions)
        return f"unknown function {name!r}; {known} (it needs @skill.agent, in a file in skills/)"


def script_name(arguments: Any) -> str:
    """Of a call to a folder's scripts. Its path can be spelt in many ways.

    A configured command is its own skill, so only its arguments tell two calls apart.
    """
    if "script" not in arguments:
        return json.dumps(arguments, sort_keys=True)
    return str(arguments["script"]).rpartition("/")[2]
