"""The two things that a model can do with a SKILL.md folder: read in it, and run its scripts."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from matins import SkillError, skill
from matins.skills import Skill

_PAGE_CHARS = 20_000
_MOST_LISTED = 100
_MOST_OUTPUT_BYTES = 1 << 20
_INTERPRETERS = {".py": sys.executable, ".sh": "bash", ".js": "node", ".mjs": "node"}


def folder_skills(manifest: Path) -> tuple[Skill[..., Any], Skill[..., Any]]:
    folder = manifest.parent.resolve()

    def inside(root: Path, name: str) -> Path:
        """Links are followed first, so none leads out."""
        try:
            path = (folder / name).resolve()
            if path.is_relative_to(root) and path.is_file():
                return path
        except (OSError, ValueError, RuntimeError):
            pass
        raise SkillError(f"There is no file {name!r} in this skill's {root.name}/ folder.")

    @skill.read
    def read(file: str = "", offset: Annotated[int, Field(ge=0)] = 0) -> dict[str, Any]:
        """Read the instructions.

        Args:
            file: Leave this out to get the instructions. Then, a file that they refer to.
            offset: Where to go on from, in a long file.
        """
        text = inside(folder, file or manifest.name).read_text("utf-8-sig", errors="replace")
        if "\0" in text:
            raise SkillError(f"{file} is not text.")
        page: dict[str, Any] = {"text": text[offset : offset + _PAGE_CHARS]}
        if len(text) > offset + _PAGE_CHARS:
            page["next_offset"] = offset + _PAGE_CHARS
        if not file and not offset:
            found = (str(p.relative_to(folder)) for p in folder.rglob("*") if p.is_file())
            shown = (name for name in found if name != manifest.name and name[0] != ".")
            page["files"] = sorted(shown)[:_MOST_LISTED]
        return page

    @skill.write(timeout="2m")
    def run(script: str, args: tuple[str, ...] = ()) -> dict[str, Any]:
        """Run a script.

        Args:
            script: Its path, such as scripts/check.py.
            args: Its arguments. No shell reads them.
        """
        path = inside((folder / "scripts").resolve(), script)
        if not path.is_relative_to(folder):
            raise SkillError("This skill's scripts/ leads outside its folder.")
        program = [_INTERPRETERS[path.suffix], path] if path.suffix in _INTERPRETERS else [path]
        try:
            done = subprocess.run([*map(str, program), *args], cwd=folder, capture_output=True)
        except (OSError, ValueError) as error:
            raise SkillError(f"It could not be started: {error}") from None
        return {
            "exit_status": done.returncode,
            "stdout": _text(done.stdout),
            "stderr": _text(done.stderr),
        }

    return read, run


def _text(output: bytes) -> str:
    cut = "\n[cut]" if len(output) > _MOST_OUTPUT_BYTES else ""
    return output[:_MOST_OUTPUT_BYTES].decode(errors="replace") + cut
