"""A job's `instances`: listed in its own file, in another YAML file, or in a CSV file."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from pydantic import TypeAdapter, ValidationError

from matins.definitions.documents import Document
from matins.definitions.spreadsheets import SheetMistake, read_rows
from matins.definitions.variables import Vars
from matins.definitions.yaml_tree import Location
from matins.errors import InvalidWorkspace, Problem
from matins.settings import Settings

MOST_INSTANCES = 10_000

NAME = re.compile(r"\w[\w.-]{0,99}")
_VARS = TypeAdapter(Vars)
_OR_FILE = ". A file of instances is given as {file: customers.csv}"
_FORMS = "expected `NAME: {var: value}` lines, a list of names, or {file: customers.csv}"


@dataclass(frozen=True)
class Instance:
    name: str
    vars: Any
    file: str
    line: int | None
    faults: Sequence[str] = ()

    def problem(self, message: str) -> Problem:
        return Problem(self.file, self.line, message)


def read_instances(
    document: Document,
    settings: Settings,
    include: Callable[[str], str],
    defaults: Mapping[str, Any],
    known: Collection[str],
) -> list[Instance]:
    """`include` gives the text of a file, or raises ValueError. Raises InvalidWorkspace."""
    data = document.tree.data["instances"]
    if isinstance(data, dict) and list(data) == ["file"] and isinstance(data["file"], str):
        data = data["file"]
    if not isinstance(data, str):
        return _checked(list(_listed(document, data, ("instances",))), document)
    try:
        text = include(file := _path(data))
    except ValueError as error:
        raise InvalidWorkspace(document.problem(("instances",), f"instances: {error}")) from None
    if file.lower().endswith((".yaml", ".yml")):
        listing = Document(settings.root / file, settings, text)
        return _checked(list(_listed(listing, listing.tree.data, ())), document)
    try:
        rows = read_rows(text, defaults, known)
        return _checked(
            [Instance(r.name, r.values, file, r.line, r.faults) for r in rows], document
        )
    except SheetMistake as mistake:
        raise InvalidWorkspace(Problem(file, mistake.args[1], mistake.args[0])) from None


def _path(name: str) -> str:
    file = PurePosixPath(name.strip())
    if file.is_absolute() or ".." in file.parts:
        raise ValueError("give the file's path from the top of the workspace, and inside it")
    if file.suffix.lower() not in (".csv", ".tsv", ".yaml", ".yml"):
        raise ValueError(f"{file} must end in .csv or .yaml; save a spreadsheet as CSV (UTF-8)")
    if file.parts[0] == "jobs" and file.suffix.lower().startswith(".y"):
        raise ValueError(f"{file} would be read as a job; move it to instances/")
    return str(file)


def _listed(document: Document, data: Any, at: Location) -> Iterator[Instance]:
    def found(name: Any, values: Any, *place: str | int) -> Instance:
        line = document.problem((*at, *place), "").line
        return Instance(str(name), {} if values is None else values, document.file, line)

    if isinstance(data, dict):
        for name, values in data.items():
            if (*at, str(name)) not in document.tree.lines:  # YAML has made 007 into 7.
                why = f"a name is read as {name}; put quotes around it"
                raise InvalidWorkspace(document.problem(at, why))
            yield found(name, values, str(name))
    elif isinstance(data, list):
        for index, item in enumerate(data):
            named = (index, "name") if isinstance(item, dict) else (index,)
            if not (name := document.tree.scalars.get((*at, *named))):
                raise InvalidWorkspace(document.problem((*at, index), "this item has no `name`"))
            values = {k: v for k, v in item.items() if k != "name"} if len(named) > 1 else {}
            yield found(name.text, values, index)
    elif data is not None:
        raise InvalidWorkspace(document.problem(at, _FORMS))


def _checked(instances: list[Instance], job: Document) -> list[Instance]:
    # An export that came out empty must not remove every instance.
    if not 0 < len(instances) <= MOST_INSTANCES:
        why = f"it has {len(instances):,}, and must have from 1 to {MOST_INSTANCES:,}"
        raise InvalidWorkspace(job.problem(("instances",), f"instances: {why}"))
    checked: dict[str, Instance] = {}
    problems: list[Problem] = []
    for each in instances:
        problems += map(each.problem, each.faults)
        if not NAME.fullmatch(each.name):
            fix = "use at most 100 letters, digits, - and _"
            problems.append(each.problem(f"{each.name[:40]!r} cannot name an instance; {fix}"))
        elif twin := checked.get(each.name):
            problems.append(each.problem(f"line {twin.line} is named {each.name} too; keep one"))
        elif not isinstance(each.vars, dict):
            problems.append(
                each.problem(f"{each.name}: expected its vars, as in {{team: sre}}{_OR_FILE}")
            )
        else:
            try:
                given = {str(key): value for key, value in each.vars.items()}
                values = _VARS.validate_python(given, context=job)
            except ValidationError as error:
                first = error.errors()[0]
                why = first["msg"].removeprefix("Value error, ")
                problems.append(each.problem(f"{each.name}.{first['loc'][0]}: {why}"))
            else:
                checked[each.name] = Instance(each.name, values, each.file, each.line)
    if problems:
        raise InvalidWorkspace(*problems[:20])
    return list(checked.values())
