"""Imports a skill file, and finds its skills however they are decorated."""

import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from matins.skills import Skill
from matins_worker.skills.signature import Signature

_PACKAGE = "skills"
_TOOL_BELOW_SKILL = re.compile(r"@[\w.]*skill\.(read|write)\b.*\n\s*@[\w.]*tool", re.DOTALL)
Note = tuple[int | None, str]  # A line, and what to say of it.


@dataclass
class Found:
    signatures: list[Signature] = field(default_factory=list)
    problems: list[Note] = field(default_factory=list)
    warnings: list[Note] = field(default_factory=list)


def import_from(folder: Path) -> None:
    """Skill files load inside a package, and their folder comes last on the path. So `import
    helper` and `from . import helper` both work, and a skills/email.py cannot hide Python's.
    """
    # A cached .pyc hides an edit that keeps a file's size and lands within the same second.
    sys.dont_write_bytecode = True
    spec = ModuleSpec(_PACKAGE, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    sys.path.append(str(folder))
    importlib.invalidate_caches()  # The fork server's are as old as it is.


def skills_in(file: str) -> Found:
    if "." in (stem := Path(file).stem):
        raise ImportError("Python cannot import a file with a dot in its name; rename it")
    module = importlib.import_module(f"{_PACKAGE}.{stem}")
    own = [skill for skill in Skill.defined if skill.__module__ == module.__name__]
    offered, found = dict(_offered(module, own)), Found()
    for skill, entry in offered.items():
        try:
            (signature := Signature(skill, entry)).describe(file)
            if skill.kind == "agent":
                _check_order_of_decorators()
            found.signatures.append(signature)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            found.problems.append((_line_of(skill), f"{skill.name}: {cause}"))
    names = {skill.name for skill in offered}
    for skill in (skill for skill in own if skill.name not in names):
        why = "no name at the top level of its file stands for it; define it outside any class"
        found.warnings.append((_line_of(skill), f"{skill.name} is not offered, since {why}"))
    return found


def _offered(
    module: ModuleType, own: list[Skill[..., Any]]
) -> Iterator[tuple[Skill[..., Any], Callable[..., Any]]]:
    """Each with what to call, which may be a decorator above it. A later pair wins."""
    values = vars(module).copy()
    for skill in own:  # A decorator that does not use `functools.wraps` leaves only the name.
        entry = values.get(skill.name)
        at_top = "." not in getattr(skill, "__qualname__", ".")
        if at_top and entry is not None:
            yield skill, entry if callable(entry) else skill  # A framework has made a tool of it.
    wrapped = []
    for value in values.values():
        with suppress(Exception):  # Some objects act on any attribute that is asked for.
            if callable(value) and isinstance(
                inner := inspect.unwrap(value, stop=_is_skill), Skill
            ):
                wrapped.append((inner, value))
    yield from sorted(wrapped, key=lambda pair: getattr(pair[1], "__wrapped__", None) is pair[0])


def _check_order_of_decorators() -> None:
    """pydantic-ai's decorators keep the function that they are given, and return it unchanged.

    So below `@skill`, one would call the tool with nothing recorded and nobody asked.
    """
    for skill in Skill.defined:
        with suppress(OSError, TypeError):  # It has no source to read.
            if not _TOOL_BELOW_SKILL.search(inspect.getsource(skill.function).partition("def ")[0]):
                continue
            raise ValueError(
                f"its tool {skill.name} would be called unrecorded; "
                f"move @skill.{skill.kind} below the framework's decorator"
            )


def _is_skill(value: object) -> bool:
    return issubclass(type(value), Skill)


def _line_of(skill: Skill[..., Any]) -> int | None:
    code = getattr(inspect.unwrap(skill.function), "__code__", None)
    return code.co_firstlineno if code else None
