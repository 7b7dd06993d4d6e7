"""What a worker and its skill hosts say to each other, one JSON object to a line."""

from dataclasses import dataclass, field
from typing import Any, Literal

# The `file` of an MCP server's tools is this and the server's name.
MCP = "mcp:"
MANIFEST = "skill.md"  # In any letter case.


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
