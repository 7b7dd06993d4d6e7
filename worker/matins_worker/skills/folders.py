"""Reads SKILL.md folders. Most public ones bend the format, so this warns and carries on."""

import hashlib
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from matins.definitions.catalogue import Catalogue, SkillSpec
from matins.errors import Problem
from matins_worker.skills.builtins import BUILTINS
from matins_worker.skills.catalogue import FINISH
from matins_worker.skills.hosted.folder_tools import folder_skills
from matins_worker.skills.hosted.scripts import scripts_in
from matins_worker.skills.signature import Signature

_FRONT_MATTER = re.compile(
    r"\A\s*(?>(?:<!--.*?-->\s*)?---[ \t]*\n)(.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL
)
_MOST_HEADER_CHARS = 32_000  # YAML is slow to read.
_SCRIPT_SUFFIX = "_script"
_NAME_CHARS = 64 - len(_SCRIPT_SUFFIX)
_DESCRIPTION_CHARS = 1024
_RESERVED = {FINISH, *BUILTINS}


def load_folders(root: Path, manifests: list[Path], max_bytes: int) -> Catalogue:
    found = Catalogue()
    read, run = (Signature.of(skill).describe("") for skill in folder_skills(root))
    # Shallowest first, so that a copy deep inside a collection does not take the plain name.
    for manifest in sorted(manifests, key=lambda path: (len(path.parts), path)):
        file = str(manifest.relative_to(root))
        # At the top it could read every other skill, and through a link, anything at all.
        if manifest.parent == root or not manifest.resolve().is_relative_to(
            manifest.parent.resolve()
        ):
            message = "it must be a file inside a folder of its own"
            found.problems.append(Problem(f"skills/{file}", None, message))
            continue
        try:
            with manifest.open(encoding="utf-8-sig", errors="replace") as source:
                name, description, notes = _read_header(source.read(max_bytes))
        except OSError as error:
            found.problems.append(
                Problem(f"skills/{file}", None, f"cannot read it: {error.strerror}")
            )
            continue
        if not description:
            message = "it has no description and no text, so no model could choose it"
            found.problems.append(Problem(f"skills/{file}", None, message))
            continue
        slug = next(
            each
            for each in _names(name, manifest.parent.name, file)
            if each not in _RESERVED and not {each, each + _SCRIPT_SUFFIX} & found.skills.keys()
        )
        if slug != name:
            notes.append(f"it is listed as {slug!r}, since its `name` is absent, taken or no slug")
        specs: list[SkillSpec] = [replace(read, name=slug, description=description)]
        if (manifest.parent / "scripts").is_dir() or any(scripts_in(manifest.parent)):
            about = f"Run one of the scripts of the skill {slug}. Read that skill first."
            specs.append(
                replace(run, name=slug + _SCRIPT_SUFFIX, description=about, by_name_only=True)
            )
        found.skills.update({spec.name: replace(spec, file=file, origin=file) for spec in specs})
        found.warnings.extend(Problem(f"skills/{file}", None, note) for note in notes)
    return found


def _names(name: str, folder: str, file: str) -> Iterator[str]:
    """In order of preference. Providers take only these characters in a tool's name."""
    slugs = [
        re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")[:_NAME_CHARS] for text in (name, folder)
    ]
    yield from (slug for slug in slugs if slug)
    yield f"{(slugs[0] or 'skill')[:48]}-{hashlib.sha256(file.encode()).hexdigest()[:8]}"


def _read_header(text: str) -> tuple[str, str, list[str]]:
    """The name, the description, and what had to be made good."""
    notes: list[str] = []
    fields: dict[str, Any] = {}
    if match := _FRONT_MATTER.match(text):
        text = text[match.end() :]
        try:
            with warnings.catch_warnings(action="ignore"):
                fields = dict(YAML(typ="base", pure=True).load(match[1][:_MOST_HEADER_CHARS]))
        except Exception:  # Most often a description with a colon in it and no quotes.
            notes.append("its front matter is not valid YAML, so it was read line by line")
            lines = re.findall(
                r"^(name|description):[ \t]*[>|]?-?(.*(?:\n[ \t]+.*)*)", match[1], re.M
            )
            fields = {key: value.strip().strip("\"'") for key, value in reversed(lines)}
    name, description = (
        " ".join(value.split()) if isinstance(value := fields.get(key), str) else ""
        for key in ("name", "description")
    )
    if not description:
        notes.append("it has no `description`, so the start of its text stands in")
        description = " ".join(text.replace("#", " ").split())[:300]
    if len(description) > _DESCRIPTION_CHARS:
        notes.append(f"its description is cut to {_DESCRIPTION_CHARS} characters")
        description = f"{description[: _DESCRIPTION_CHARS - 6]} [cut]"
    return name, description, notes
