"""Errors meant for a person. Each names its cause and its fix, and needs no traceback."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from matins.redaction import redact


class MatinsError(Exception):
    """Something the user can put right."""


class NotFound(MatinsError):
    """There is no job, run or version by that name."""


class Outdated(MatinsError):
    """Someone else got there first, so what was asked no longer applies."""


class DatabaseUnavailable(MatinsError):
    """Postgres did not answer, or refused for now. What was on its way may still have committed."""


class BrokerUnavailable(MatinsError):
    """The broker did not answer."""


class TemplateError(MatinsError):
    """A job's template could not be rendered with this run's values."""


class OverLimit(MatinsError):
    """A template, a schema or a file needs more time or memory than it may have."""


class CalendarError(MatinsError):
    """A calendar was asked about a year that it has no data for."""


class BacklogFull(MatinsError):
    """A job has as many runs waiting as it may. The event was not admitted, so send it again."""


@dataclass(frozen=True)
class Problem:
    """One thing wrong with a file in the workspace."""

    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.message}"


class InvalidWorkspace(MatinsError):
    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of an "unknown X" message: the nearest known name, or else the choices."""
    names = sorted(known)
    alike = [name for name in names if word.lower() in (name.lower(), name.partition(".")[2])]
    if nearest := alike or get_close_matches(word, names, n=1):
        return f"did you mean {nearest[0]!r}?"
    if not names:
        return "there are none"
    return "choose from " + ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")


def some_of(names: Sequence[str], most: int) -> str:
    """The first names, and a count of the rest."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def one_line(text: str) -> str:
    """Masked first: once cut, a secret is not found."""
    return " ".join(redact(text).split())[:1000]


def describe(error: BaseException) -> str:
    """An exception on one bounded line."""
    text = one_line(str(error))
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def explain(error: Exception) -> str:
    """As `describe`, but an error that is meant for a person needs no class name."""
    return redact(str(error)) if isinstance(error, MatinsError) else describe(error)
