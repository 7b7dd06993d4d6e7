"""What a check found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Result:
    status: Literal["ok", "warning", "failed"]
    check: str
    detail: str
    fix: str = ""

    def __str__(self) -> str:
        return f"{self.detail.rstrip('.')}. {self.fix}".strip()
