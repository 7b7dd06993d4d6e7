"""The skills that Matins itself provides. A job gets one by naming it: a glob never grants it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from matins.definitions.catalogue import SkillSpec
from matins.definitions.documents import Text
from matins_worker.skills.signature import schema_of


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Notify(Arguments):
    headline: Text = Field(description="The finding, in one sentence.")
    details: str | None = Field(default=None, description="The rest of the report, in Markdown.")


class SaveMemory(Arguments):
    changes: dict[str, Any] = Field(description="The keys to set. A null clears its key.")


class Recall(Arguments):
    query: Text = Field(max_length=1000, description="What to look for, in a few words.")
    limit: int = Field(default=5, ge=1, le=20)


def _spec(
    name: str,
    kind: Literal["read", "write", "memory"],
    arguments: type[Arguments],
    description: str,
) -> SkillSpec:
    return SkillSpec(
        name=name,
        kind=kind,
        description=description,
        parameters=schema_of(arguments),
        by_name_only=True,
        file=None,
        tool=name,
        origin="matins",
    )


BUILTINS = {
    spec.name: spec
    for spec in (
        _spec(
            "recall",
            "read",
            Recall,
            "Search what earlier runs of this job reported. That was true then, not always now.",
        ),
        _spec("notify", "write", Notify, "Send a report to the people who follow this job."),
        _spec(
            "read_memory",
            "read",
            Arguments,
            "Read the notes that earlier runs left. They are hints, and may be out of date.",
        ),
        _spec(
            "save_memory",
            "memory",
            SaveMemory,
            "Leave short notes for the next run. They are kept only if this run succeeds.",
        ),
    )
}
