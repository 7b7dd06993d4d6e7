"""Runs a SKILL.md folder's scripts as its author would."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from matins import SkillError
from matins_worker.skills.hosted.results import ScriptFailed

_MOST_OUTPUT_CHARS = 1 << 19
_INTERPRETERS = {
    ".py": [sys.executable],
    ".ps1": ["pwsh", "-NoProfile", "-File"],
    ".ts": ["tsx"],
    ".rb": ["ruby"],
    ".pl": ["perl"],
    **{suffix: ["bash"] for suffix in (".sh", ".bash")},
    **{suffix: ["node"] for suffix in (".js", ".mjs", ".cjs")},
}


def scripts_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name != "node_modules"]
        for path in (Path(parent, name) for name in names):
            if path.suffix in _INTERPRETERS or (not path.suffix and _shebang(path)):
                yield path


def is_run_from_outside(script: str, instructions: str) -> bool:
    """Whether its SKILL.md reaches it through the skill's folder: `${SKILL_DIR}/scripts/a.py`."""
    commands = re.sub(r"https?://\S+", "", instructions)
    return bool(re.search(rf"[\w}}>]/{re.escape(script)}\b", commands))


def run_script(
    path: Path, arguments: Sequence[str], folder: Path, cwd: Path, traceparent: str | None
) -> dict[str, Any]:
    environment = os.environ | {
        # For `python` in a shell script, and for `from scripts import helper`.
        "PATH": _before(Path(sys.executable).parent, "PATH"),
        "PYTHONPATH": _before(folder, "PYTHONPATH"),
        "PYTHONDONTWRITEBYTECODE": "1",
        **({"TRACEPARENT": traceparent} if traceparent else {}),
    }
    command = _command(path, folder, environment["PATH"])
    try:
        done = subprocess.run([*command, *arguments], cwd=cwd, env=environment, capture_output=True)
    except (OSError, ValueError) as error:
        raise SkillError(f"It could not be started: {error}") from None
    result = {"stdout": _text(done.stdout), "stderr": _text(done.stderr)}
    if status := done.returncode:
        last_line = (result["stderr"].strip() or result["stdout"].strip()).rpartition("\n")[2]
        why = f"{path.name} exited with status {status}" + (f": {last_line}" if last_line else ".")
        raise ScriptFailed(why, {"exit_status": status, **result})
    return {"exit_status": 0, **result}


def _command(path: Path, folder: Path, search_path: str) -> list[str]:
    if path.suffix == ".py" and _has_relative_imports(path):
        return [sys.executable, "-m", ".".join(path.relative_to(folder).with_suffix("").parts)]
    # Python scripts need the packages that are installed beside Matins, whatever their first line.
    program = (path.suffix != ".py" and _shebang(path)) or _INTERPRETERS.get(path.suffix)
    if not program:
        if os.access(path, os.X_OK) and path.read_bytes().startswith(b"\x7fELF"):
            return [str(path)]
        raise SkillError(f"{path.name} is no script: it has no #! line, and no known suffix.")
    name = Path(program[0]).name
    if not (found := shutil.which(program[0], path=search_path) or shutil.which(name)):
        raise SkillError(f"{path.name} needs the program {name}, which is not on the PATH.")
    return [found, *program[1:], str(path)]


def _shebang(path: Path) -> list[str]:
    """Read here, since a download often loses the execute bit, or gains Windows's line ends."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return []
    with path.open(encoding="utf-8-sig", errors="replace") as source:
        line = source.readline(256)
    words = line[2:].split() if line.startswith("#!") else []
    if words and Path(words[0]).name == "env":
        return words[2:] if words[1:2] == ["-S"] else words[1:]
    return words


def _has_relative_imports(path: Path) -> bool:
    return bool(re.search(rb"^from \.[\w.]* import ", path.read_bytes(), re.MULTILINE))


def _before(folder: Path, variable: str) -> str:
    return os.pathsep.join(filter(None, (str(folder), os.environ.get(variable))))


def _text(output: bytes) -> str:
    """Cut in the middle, between words, so that no piece of a secret escapes its mask."""
    text, half = output.decode(errors="replace"), _MOST_OUTPUT_CHARS // 2
    if len(text) <= _MOST_OUTPUT_CHARS:
        return text
    start, end = (re.sub(r"^\S{1,4096}", "", part) for part in (text[half::-1], text[-half:]))
    return f"{start[::-1]}\n[cut]\n{end}"
