"""The jobs/ folder, and the files in calendars/ and prompts/ that its jobs include."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from matins.definitions.chains import chain_faults
from matins.definitions.documents import MOST_EXPANSION, Document, read_text
from matins.definitions.job import Job
from matins.definitions.timing.calendars import Calendar
from matins.errors import InvalidWorkspace, MatinsError, Problem, suggest
from matins.payloads import format_bytes
from matins.settings import Settings

# By name. None for one that has a mistake.
Calendars = dict[str, tuple[Document, Calendar] | None]

_NAME = re.compile(r"\w[\w.-]{0,99}")


@dataclass(frozen=True)
class JobFile:
    name: str
    job: Job
    document: Document
    # The text of each other file that is part of the job's version, by its path.
    includes: dict[str, str]
    # False for what could be read of a file with mistakes. It is only good for finding more.
    whole: bool = True


@dataclass
class Includer:
    """Lets a job's fields name other files while it is parsed."""

    settings: Settings
    calendars: Calendars
    held: Mapping[str, str] = field(default_factory=dict)  # In place of the files on disk.
    used: dict[str, str] = field(default_factory=dict)
    chars: int = 0  # A file counts each time that it is included.

    def prompt(self, name: str) -> str:
        root, file = self.settings.root, prompt_path(name)
        if self.chars > (most := MOST_EXPANSION * self.settings.max_file_bytes):
            raise ValueError(f"the job's prompts add up to over the limit of {format_bytes(most)}")
        if file not in self.held and not (root / file).is_file():
            known = (str(path.relative_to(root)) for path in (root / "prompts").rglob("*.*"))
            raise ValueError(f"there is no file {file}; {suggest(file, known)}")
        try:
            held = self.held.get(file)
            self.used[file] = read_text(root / file, self.settings) if held is None else held
        except InvalidWorkspace as error:
            raise ValueError(str(error)) from None
        self.chars += len(self.used[file])
        return self.used[file]

    def calendar(self, name: str) -> Calendar | dict[str, str]:
        if name not in self.calendars:
            if not re.fullmatch(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{1,3})?|[A-Z]{2}-.+", name):
                raise ValueError(
                    f"{name!r} is neither a country's code, such as CN, nor a file in "
                    f"calendars/; {suggest(name, self.calendars)}"
                )
            return {"country": name}
        if not (found := self.calendars[name]):
            raise ValueError(f"the calendar {name} has a mistake; fix that first")
        document, calendar = found
        self.used[document.file] = document.text
        return calendar


def prompt_path(name: object) -> str:
    file = PurePosixPath("prompts", str(name).strip().removeprefix("./").removeprefix("prompts/"))
    if file.is_absolute() or ".." in file.parts:
        raise ValueError("a prompt's file must be inside prompts/")
    return str(file)


def require_workspace(settings: Settings) -> None:
    if not (settings.root / "jobs").is_dir():
        raise MatinsError(
            f"there is no jobs/ folder in {settings.root}. "
            "Change to your workspace, set MATINS_WORKSPACE, or make one with `matins init`."
        )


def load_jobs(settings: Settings, *, parts: bool = False) -> tuple[list[JobFile], list[Problem]]:
    """Every job that loads, and what is wrong with the rest. `parts` adds those not `whole`."""
    require_workspace(settings)
    problems: list[Problem] = []
    calendars = _calendars(_documents(settings, "calendars", problems), problems)
    files = []
    documents = _documents(settings, "jobs", problems)
    for name, document in documents.items():
        if document:
            job, faults = document.read(Job, context=(includer := Includer(settings, calendars)))
            problems += faults
            if job:
                files.append(JobFile(name, job, document, includer.used, whole=not faults))
    jobs = {file.name: file.job for file in files}
    for index, file in enumerate(files):
        found = [*file.job.faults(), *chain_faults(file.name, jobs, documents)]
        faults = [file.document.problem(*fault) for fault in found]
        problems += faults
        files[index] = replace(file, whole=file.whole and not faults)
    problems.sort(key=lambda problem: problem.file)
    return [file for file in files if file.whole or parts], problems


def read_job(settings: Settings, name: str, text: str, held: Mapping[str, str]) -> JobFile:
    """A job that is in no file. It includes what is `held`, or else what is on disk."""
    document = Document(settings.root / f"jobs/{name}.yaml", settings, text)
    documents = _documents(settings, "calendars", []) | {
        Path(file).stem: Document(settings.root / file, settings, held[file])
        for file in held
        if file.startswith("calendars/")
    }
    includer = Includer(settings, _calendars(documents, []), held)
    job, problems = document.read(Job, context=includer)
    problems += (document.problem(*fault) for fault in (job.faults() if job else ()))
    if problems or not job:
        raise InvalidWorkspace(*problems)
    return JobFile(name, job, document, includer.used)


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
        if not _NAME.fullmatch(path.stem):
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
