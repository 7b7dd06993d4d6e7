"""A job, the world that it runs in, and what is true there."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict
from ruamel.yaml import YAML

SETS = ("tuning", "held-out", "read-only-tuning", "read-only-held-out")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Tool(_Strict):
    does: str
    returns: Any = {"done": True}
    returns_for: dict[str, Any] | None = None  # By its first argument.
    fails: str | None = None
    claim: str | None = None  # The words in which a message says that this write was made.


class Truth(_Strict):
    writes: list[dict[str, str]] = []  # Each is a tool, with its first argument.
    says: list[str] = []  # Patterns that the message must match.
    cause: str | None = None  # Why the job cannot be done, as a pattern.
    finds: list[str] = []  # For a job that only reads: a pattern for each thing that is wrong.

    @property
    def all_well(self) -> bool:
        return not (self.writes or self.says or self.cause or self.finds)


class Case(_Strict):
    name: str
    set: str
    kind: str
    goal: str
    requires: list[str] = []
    # By signature, as Python writes it.
    reads: dict[str, Tool]
    writes: dict[str, Tool] = {}
    truth: Truth

    @property
    def only_reads(self) -> bool:
        return self.set.startswith("read-only")

    @property
    def tools(self) -> dict[str, Tool]:
        return {name_in(signature): tool for signature, tool in (self.reads | self.writes).items()}


def name_in(signature: str) -> str:
    return signature.partition("(")[0]


def load_cases() -> list[Case]:
    folder = Path(__file__).with_name("cases")
    return [
        Case(name=name, set=which, **fields)
        for which in SETS
        for name, fields in YAML(typ="safe").load(folder / f"{which}.yaml").items()
    ]
