"""The starter workspace."""

import shutil
from pathlib import Path

from matins.errors import MatinsError

_PACKAGED = Path(__file__).with_name("starter")
_PATTERNS = ("matins.yaml", "jobs/*.yaml", "prompts/*.md", "skills/*.py")


def copy_starter(target: Path) -> list[Path]:
    """Returns the files made, relative to `target`. Never overwrites one."""
    # A wheel carries the starter inside this package. A checkout has it at the top.
    source = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2]
    files = [path.relative_to(source) for glob in _PATTERNS for path in sorted(source.glob(glob))]
    for file in files:
        if (target / file).exists():
            raise MatinsError(f"{target / file} already exists. Give `matins init` a new folder.")
    try:
        for file in files:
            (target / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / file, target / file)
    except OSError as error:
        raise MatinsError(f"cannot write {error.filename}: {error.strerror}") from None
    return files
