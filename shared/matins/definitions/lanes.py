"""Lanes: queues that share no slots, no skill hosts and no backlog."""

import re
from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from matins.definitions.documents import Section
from matins.definitions.templates import check_template
from matins.settings import MIB, Bytes

TRIGGER_QUEUE = "triggers"


def check_lane_name(name: str) -> str:
    # It also names a Deployment.
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,28}[a-z0-9])?", name):
        raise ValueError("a lane's name has up to 30 lower-case letters, digits and hyphens")
    if name in (TRIGGER_QUEUE, "unacked"):  # kombu has a Redis key of that name.
        raise ValueError(f"Matins uses the queue {name!r} itself; choose another name")
    return name


LaneName = Annotated[str, AfterValidator(check_lane_name)]


def is_routed(lane: str) -> bool:
    """Whether a job's or a step's `lane` is a template, to be rendered for each run."""
    return "{" in lane


def lane_using(names: Collection[str]) -> AfterValidator:
    def check(lane: str) -> str:
        return check_template(lane, names) if is_routed(lane) else check_lane_name(lane)

    return AfterValidator(check)


class Lane(Section):
    concurrency: int = Field(default=32, ge=1, le=10_000)
    skill_memory: Bytes | None = Field(default=None, ge=64 * MIB)
    backlog: int = Field(default=100_000, ge=1, le=10_000_000)
    background: bool = False


BUILT_IN = {"realtime": Lane(), "default": Lane(), "batch": Lane(concurrency=8, background=True)}


def _with_built_in(lanes: dict[str, Lane]) -> dict[str, Lane]:
    """A built-in lane keeps those of its settings that the file leaves out."""
    return BUILT_IN | {
        name: BUILT_IN.get(name, lane).model_copy(update=lane.model_dump(exclude_unset=True))
        for name, lane in lanes.items()
    }


Lanes = Annotated[
    dict[LaneName, Annotated[Lane, BeforeValidator(lambda lane: {} if lane is None else lane)]],
    AfterValidator(_with_built_in),
]
