"""The workspaces that `matins init` makes: the starter, and the recipes."""

import shutil
from pathlib import Path

from matins.errors import MatinsError, suggest

_PACKAGED = Path(__file__).with_name("starter")
_PATTERNS = ("matins.yaml", "jobs/*.yaml", "prompts/*.md", "skills/*.py")
_RECIPES = Path(__file__).with_name("recipes")
# What to do before `matins dev`.
RECIPES = {
    "monitor": "Put your sites in jobs/monitor.yaml, and their hosts in matins.yaml",
    "digest": "Put your feeds in jobs/digest.yaml and their hosts in matins.yaml, and set "
    "OPENAI_API_KEY or OPENAI_BASE_URL",
    "data-check": "Set DATABASE_URL to the Postgres database to check",
}


def copy_recipe(name: str, target: Path) -> list[Path]:
    if name not in RECIPES:
        raise MatinsError(f"there is no recipe {name!r}; {suggest(name, RECIPES)}")
    return _copy(_RECIPES / name, target)


def copy_starter(target: Path) -> list[Path]:
    # A wheel carries the starter inside this package. A checkout has it at the top.
    return _copy(_PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2], target)


def _copy(source: Path, target: Path) -> list[Path]:
    """Returns the files made, relative to `target`. Never overwrites one."""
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
