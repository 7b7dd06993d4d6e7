"""The public API. Every skill file imports this, so it stays free of heavy imports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from matins.context import Context
from matins.files import File
from matins.skills import Report, SkillError, Unchanged, skill

if TYPE_CHECKING:
    from matins.client import Client

__all__ = ["Client", "Context", "File", "Report", "SkillError", "Unchanged", "skill"]

if not TYPE_CHECKING:  # Or a checker would take any name for an attribute.

    def __getattr__(name: str) -> Any:
        if name != "Client":
            raise AttributeError(f"module 'matins' has no attribute {name!r}")
        return import_module("matins.client").Client
