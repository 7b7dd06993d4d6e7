"""The jobs/ folder, and the files in calendars/ that its jobs can name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from matins.credentials import secret_values
from matins.definitions.chains import Chains
from matins.definitions.config import CONFIG_FILE, read_vars
from matins.definitions.documents import Document
from matins.definitions.includes import Calendars, Includer
from matins.definitions.instances import NAME
from matins.definitions.job_file import JobFile, read_job_file
from matins.definitions.timing.calendars import Calendar
from matins.definitions.variables import NOT_FOR_SECRETS, holding_secrets
from matins.errors import InvalidWorkspace, MatinsError, Problem
from matins.settings import Settings


def require_workspace(settings: Settings) -> None:
    if not (settings.root / "jobs").is_dir():
        raise MatinsError(
            f"there is no jobs/ folder in {settings.root}. "
            "Change to your workspace, set MATINS_WORKSPACE, or make one with `matins init`."
        )


def load_jobs(
    settings: Settings, *, parts: bool = False, shared_vars: Mapping[str, Any] | None = None
) -> tuple[list[JobFile], list[Problem]]:
    """Every job that loads, and what is wrong with the rest. `parts` adds those not `whole`.

    `shared_vars` take the place of those in matins.yaml.
    """
    require_workspace(settings)
    problems: list[Problem] = []
    calendars = _calendars(_documents(settings, "calendars", problems), problems)
    documents = _documents(settings, "jobs", problems)
    try:
        shared_vars = read_vars(settings) if shared_vars is None else shared_vars
    except InvalidWorkspace as error:
        shared_vars = {}
        if any(document and "vars" in document.text for document in documents.values()):
            problems += error.problems
    files = []
    for name, document in documents.items():
        if document:
            file, faults = read_job_file(name, document, Includer(settings, calendars), shared_vars)
            problems += faults
            files += [file] if file else []
    between_files = _problems_between(files, list(documents))
    for index, (file, faults) in enumerate(zip(files, between_files, strict=True)):
        problems += faults
        files[index] = replace(file, whole=file.whole and not faults)
    problems.sort(key=lambda problem: problem.file)
    return [file for file in files if file.whole or parts], problems


def _problems_between(files: Sequence[JobFile], names: Sequence[str]) -> Iterator[list[Problem]]:
    """For each of the files. `names` includes those that did not load."""
    chains = Chains(
        {name: job for file in files for name, job in file.jobs.items()},
        {file.name: file.instances for file in files if file.instances},
        set(names) - {file.name for file in files},
    )
    owners = {name: f"jobs/{name}.yaml" for name in names}
    jobs = [job for file in files for job in file.jobs.values()]
    secrets = secret_values({name for job in jobs for name in job.secret_variables})
    for file in files:
        problems = file.problems(lambda name, _: chains.faults(name))
        for key, variable in holding_secrets(file.shared_vars, secrets):
            why = f"vars.{key} has the value of {variable}: {NOT_FOR_SECRETS}"
            problems.append(Problem(CONFIG_FILE, None, why))
        for name in file.instances:
            if (other := owners.setdefault(name, file.document.file)) != file.document.file:
                why = f"{other} has a job named {name} too; rename or remove one of them"
                problems.append(file.document.problem(("instances",), why))
        yield problems


def read_job(
    settings: Settings,
    name: str,
    text: str,
    held: Mapping[str, str],
    shared_vars: Mapping[str, Any],
) -> JobFile:
    """A job that is in no file. It includes what is `held`, or else what is on disk."""
    document = Document(settings.root / f"jobs/{name}.yaml", settings, text)
    documents = _documents(settings, "calendars", []) | {
        Path(file).stem: Document(settings.root / file, settings, held[file])
        for file in held
        if file.startswith("calendars/")
    }
    includer = Includer(settings, _calendars(documents, []), held)
    file, problems = read_job_file(name, document, includer, shared_vars)
    if problems or not file:
        raise InvalidWorkspace(*problems)
    return file


def file_of(files: Sequence[JobFile], name: str) -> JobFile | None:
    """That of a job, or of an instance."""
    return next((file for file in files if name == file.name or name in file.jobs), None)


def path_of(settings: Settings, name: str) -> Path:
    """Where a job's file is, or would be."""
    folder = settings.root / "jobs"
    return next((p for p in _yaml_files(folder) if p.stem == name), folder / f"{name}.yaml")


def differs_on_disk(settings: Settings, name: str, source: str) -> bool:
    path = path_of(settings, name)
    try:
        return path.exists() and Document(path, settings).text != source
    except InvalidWorkspace:
        return True


def _calendars(documents: Mapping[str, Document | None], problems: list[Problem]) -> Calendars:
    calendars: Calendars = {}
    for name, document in documents.items():
        calendar, faults = document.read(Calendar) if document else (None, [])
        calendars[name] = (document, calendar) if document and calendar and not faults else None
        problems += faults
    return calendars


def _documents(
    settings: Settings, folder: str, problems: list[Problem]
) -> dict[str, Document | None]:
    """By name. None for a file that is not even YAML."""
    found: dict[str, Document | None] = {}
    paths: dict[str, str] = {}
    for path in _yaml_files(settings.root / folder):
        file = f"{folder}/{path.name}"
        if not NAME.fullmatch(path.stem):
            advice = "rename it, with at most 100 letters, digits, - and _"
            problems.append(Problem(file, None, advice))
        elif (twin := paths.setdefault(path.stem, file)) != file:
            problems.append(Problem(file, None, f"{twin} has the same name; keep one"))
        else:
            try:
                found[path.stem] = Document(path, settings)
            except InvalidWorkspace as error:
                found[path.stem] = None
                problems += error.problems
    return found


def _yaml_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        # Editors and ConfigMap mounts both keep hidden files here.
        if not path.name.startswith(".") and path.suffix.lower() in (".yaml", ".yml"):
            yield path
