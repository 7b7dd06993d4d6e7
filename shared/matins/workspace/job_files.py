"""The jobs/ folder."""

import re
from dataclasses import dataclass

from matins.errors import InvalidWorkspace, MatinsError, Problem
from matins.settings import Settings
from matins.workspace.documents import Document
from matins.workspace.job import Job

_NAME = re.compile(r"\w[\w.-]{0,99}")


@dataclass(frozen=True)
class JobFile:
    name: str
    job: Job
    document: Document


def load_jobs(settings: Settings) -> tuple[list[JobFile], list[Problem]]:
    """Every job that loads, and what is wrong with the rest."""
    folder = settings.root / "jobs"
    if not folder.is_dir():
        raise MatinsError(
            f"there is no jobs/ folder in {settings.root}. "
            "Change to your workspace, set MATINS_WORKSPACE, or make one with `matins init`."
        )
    files: dict[str, JobFile] = {}
    problems: list[Problem] = []
    for path in sorted(folder.iterdir()):
        # Editors and ConfigMap mounts both keep hidden files here.
        if path.name.startswith(".") or path.suffix.lower() not in (".yaml", ".yml"):
            continue
        file = f"jobs/{path.name}"
        if not _NAME.fullmatch(path.stem):
            advice = "rename it, with at most 100 letters, digits, - and _"
            problems.append(Problem(file, None, advice))
        elif twin := files.get(path.stem):
            problems.append(
                Problem(file, None, f"{twin.document.file} has the same name; keep one")
            )
        else:
            try:
                document = Document(path, settings)
                files[path.stem] = JobFile(path.stem, document.parse(Job), document)
            except InvalidWorkspace as error:
                problems += error.problems
    return list(files.values()), problems
