"""What the shell offers for a job or a tag. It comes from the workspace, and needs no database."""

from contextlib import suppress
from typing import TYPE_CHECKING

from matins.errors import MatinsError

if TYPE_CHECKING:
    from matins.definitions.job import Job


def job_names(incomplete: str) -> list[str]:
    from matins.settings import load_settings

    names: list[str] = []
    with suppress(MatinsError):
        names = sorted(path.stem for path in load_settings().root.glob("jobs/[!.]*.y*ml"))
    if any(incomplete.startswith(f"{name}.") for name in names):  # Only then are the files read.
        names = sorted({*names, *_jobs()})
    return [name for name in names if name.startswith(incomplete)]


def tag_names(incomplete: str) -> list[str]:
    tags = {tag for job in _jobs().values() for tag in job.tags}
    return sorted(tag for tag in tags if tag.startswith(incomplete))


def _jobs() -> dict[str, "Job"]:
    from matins.definitions.job_files import load_jobs
    from matins.settings import load_settings

    try:
        files, _ = load_jobs(load_settings(), parts=True)
    except MatinsError:
        return {}
    return {name: job for file in files for name, job in file.jobs.items()}
