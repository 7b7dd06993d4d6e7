"""Makes the skills of one section, and imports nothing that only another needs."""

import importlib
from collections.abc import Callable
from typing import Any, TypeVar

from matins.definitions.catalogue import EVERYDAY
from matins_worker.skills.signature import Signature

F = TypeVar("F", bound=Callable[..., Any])


def signatures(file: str, options: dict[str, Any]) -> list[Signature]:
    section = file.removeprefix(EVERYDAY).partition(".")[0]
    module = importlib.import_module(f"{__package__}.{section}")
    return [Signature.of(skill) for skill in module.skills(**options)]


def described(text: str) -> Callable[[F], F]:
    """In place of a docstring, which could not say what the configuration allows."""

    def describe(function: F) -> F:
        function.__doc__ = text
        return function

    return describe
