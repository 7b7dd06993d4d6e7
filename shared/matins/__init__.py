"""The skill API. Every skill file imports this, so it stays free of heavy imports."""

from matins.files import File
from matins.skills import Context, SkillError, Unchanged, skill

__all__ = ["Context", "File", "SkillError", "Unchanged", "skill"]
