"""The worker's side: which everyday skills there are, and what a host is told to load one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from matins.definitions.catalogue import EVERYDAY, Catalogue
from matins.definitions.everyday import EverydaySkills
from matins.settings import Settings
from matins_worker.skills.everyday.loading import signatures


def catalogue_of(config: EverydaySkills, settings: Settings) -> Catalogue:
    """No host is needed for this: it runs no code of the user's, and calls no skill."""
    specs = (
        replace(signature.describe(file), by_name_only=True, origin="matins")
        for file, options in options_by_file(config, settings).items()
        for signature in signatures(file, options)
    )
    return Catalogue({spec.name: spec for spec in specs})


def options_by_file(
    config: EverydaySkills, settings: Settings, withheld: frozenset[str] = frozenset()
) -> dict[str, dict[str, Any]]:
    """A host gets only those of the file that it loads, less what its job's `secrets` withhold."""
    return {EVERYDAY + part: options for part, options in _parts(config, settings, withheld)}


def _parts(
    config: EverydaySkills, settings: Settings, withheld: frozenset[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    def refusal(section: str, name: str) -> str | None:
        if not (needed := ", ".join(sorted(config.variables(section, name) & withheld))):
            return None
        return f"skills.{section}.{name} needs {needed}: add that to the job's `secrets`."

    if web := config.web:
        yield "web", {"hosts": web.hosts, "seconds": web.timeout.total_seconds()}
    if config.files:
        yield "files", {"folders": config.files.folders}
    if config.databases:
        databases = {
            name: {
                "refusal": (why := refusal("databases", name)),
                "url": "" if why else database.url,
                "seconds": database.timeout.total_seconds(),
            }
            for name, database in config.databases.items()
        }
        yield "databases", {"databases": databases, "most_bytes": settings.max_attachment_bytes}
    for name, command in config.commands.items():
        why = refusal("commands", name)
        own = {"name": name, "refusal": why, "run": [] if why else command.run}
        yield f"commands.{name}", command.model_dump() | own
