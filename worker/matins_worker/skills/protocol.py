"""What a worker and its skill hosts say to each other, one JSON object to a line."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class SkillSpec:
    name: str
    kind: Literal["read", "write", "memory"]
    description: str
    parameters: dict[str, Any]
    timeout: float
    policy: Literal["resend", "reconcile", "ask"]
    key: str | None
    key_ttl: float
    # The file that offers it, and the file that defines it. They differ for an imported skill.
    # A built-in skill has no file.
    file: str | None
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
