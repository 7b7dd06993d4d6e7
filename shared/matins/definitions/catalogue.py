"""The skills that loaded, what is wrong with the rest, and which of them a job may call."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

from matins.errors import Problem, suggest

MANIFEST = "skill.md"  # In any letter case.


@dataclass(frozen=True, kw_only=True)
class SkillSpec:
    name: str
    kind: Literal["read", "write", "memory"]
    description: str
    parameters: dict[str, Any]
    timeout: float = 0
    policy: Literal["resend", "reconcile", "ask"] = "resend"
    key: str | None = None
    key_ttl: float = 0
    by_name_only: bool = False  # No glob grants it.
    # What offers it, and what it is called there. A built-in skill has no file.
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
    def _is_of_a_folder(self) -> bool:
        return (self.file or "").lower().endswith(f"/{MANIFEST}")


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

    def with_reads(self, scripts: Sequence[str]) -> "Catalogue":
        """As a job sees it that declares these scripts `read_only`."""
        found = (self.skills[name] for name in scripts if name in self.skills)
        reads = {s.name: replace(s, kind="read", policy="resend") for s in found if s.is_script}
        return replace(self, skills=self.skills | reads) if reads else self

    def lacks(self, pattern: str) -> str | None:
        """Why nothing here answers to this name or glob, or None if something does."""
        if self.allowed([pattern]):
            return None
        if broken := dict.fromkeys(problem.file for problem in self.problems):
            return f"unknown skill {pattern!r}; if it is in {' or '.join(broken)}, fix that first"
        return f"unknown skill {pattern!r}; {suggest(pattern, self.skills)}"


def script_name(arguments: Any) -> str:
    """Of a call to a folder's scripts. Its path can be spelt in many ways."""
    return str(arguments["script"]).rpartition("/")[2]
