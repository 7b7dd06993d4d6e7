"""What a worker and its skill hosts say to each other, one JSON object to a line."""

from dataclasses import dataclass, field
from typing import Any, Literal

# The `file` of an MCP server's tools is this and the server's name.
MCP = "mcp:"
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


@dataclass(frozen=True)
class Reply:
    """`refused` means that nothing happened. After `error`, nobody knows."""

    status: Literal["ok", "unchanged", "refused", "error"]
    value: Any = None
    message: str = ""
    forget: list[str] = field(default_factory=list)

    @property
    def succeeded(self) -> bool:
        return self.status in ("ok", "unchanged")
