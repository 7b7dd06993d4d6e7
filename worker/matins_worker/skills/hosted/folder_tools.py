"""The two things that a model can do with a SKILL.md folder: read in it, and run its scripts."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from matins import Context, SkillError, skill
from matins.skills import SkillFunction
from matins_worker.skills.hosted.scripts import is_run_from_outside, run_script

_PAGE_CHARS = 20_000
_MOST_LISTED = 100


def folder_skills(manifest: Path) -> tuple[SkillFunction[..., Any], SkillFunction[..., Any]]:
    folder, workspace = manifest.parent.resolve(), Path.cwd()

    def inside(*names: str) -> Path:
        """The first that is a file. Links are followed first, so none leads out."""
        for name in names:
            with suppress(OSError, ValueError, RuntimeError):
                if (path := (folder / name).resolve()).is_relative_to(folder) and path.is_file():
                    return path
        raise SkillError(f"There is no file {names[0]!r} in this skill's folder.")

    @skill.read
    def read(file: str = "", offset: Annotated[int, Field(ge=0)] = 0) -> dict[str, Any]:
        """Read the instructions.

        Args:
            file: Leave this out to get the instructions. Then, a file that they refer to.
            offset: Where to go on from, in a long file.
        """
        text = inside(file or manifest.name).read_text("utf-8-sig", errors="replace")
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
    def run(
        ctx: Context,
        script: Annotated[str, Field(max_length=1000)],
        args: tuple[str, ...] = (),
        cwd: Literal["skill", "workspace"] | None = None,
    ) -> dict[str, Any]:
        """Run a script.

        Args:
            script: Its path, such as scripts/check.py.
            args: Its arguments. No shell reads them.
            cwd: The folder to run it in. Give `workspace` for a script that works on the project.
        """
        # Instructions often put the skill's own folder in front, wherever its author had it.
        own = rf"(?:.*/)?(?:{re.escape(manifest.parent.name)}|[^/]*[$<{{][^/]*)/"
        path = inside(script, re.sub(f"^{own}", "", script))
        if cwd is None:
            instructions = manifest.read_text("utf-8-sig", errors="replace")
            outside = is_run_from_outside(str(path.relative_to(folder)), instructions)
            cwd = "workspace" if outside else "skill"
        return run_script(
            path, args, folder, workspace if cwd == "workspace" else folder, ctx.traceparent
        )

    return read, run
