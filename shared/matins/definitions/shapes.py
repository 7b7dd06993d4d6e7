"""What a job's templates expect of data that a person may have to type. Pure."""

import re
from collections.abc import Iterable
from typing import Any

from matins.definitions.graph import templates_in
from matins.definitions.job import Job

Shape = dict[str, Any] | str  # An example to fill in.

_PATH = r"""((?:\.\w+(?![\w(])|\[["'][^"']+["']\])*)"""
_KEY = re.compile(r"""\.(\w+)|\[["']([^"']+)""")
_ANY = "..."


def of_input(job: Job) -> Shape | None:
    """None if no template reads it."""
    return _shape((template for _, template in job.templates()), r"\binput\b")


def of_output(job: Job, step: str) -> dict[str, Shape]:
    """For each later step whose templates read this one's output."""
    name = rf"""\bsteps(?:\.{re.escape(step)}\b|\[["']{re.escape(step)}["']\])"""
    found = {}
    for later in (each for each in job.graph.steps if job.graph.precedes(step, each)):
        data = job.graph.steps[later].model_dump(mode="json", exclude_unset=True)
        if shape := _shape((template for _, template in templates_in(data)), name):
            found[later] = shape
    return found


def _shape(templates: Iterable[str], name: str) -> Shape | None:
    code = " ".join(re.findall(r"\{[{%].*?[%}]\}", " ".join(templates), re.S))
    if not (paths := re.findall(name + _PATH, code)):
        return None
    return _nested([[one or other for one, other in _KEY.findall(path)] for path in paths])


def _nested(paths: list[list[str]]) -> Shape:
    keys = dict.fromkeys(path[0] for path in paths if path)
    return {key: _nested([p[1:] for p in paths if p[:1] == [key]]) for key in keys} or _ANY
