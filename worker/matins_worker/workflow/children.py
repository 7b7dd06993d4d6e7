"""What a child run is: one item of a `for_each`, or one of several parallel steps."""

from dataclasses import dataclass
from functools import lru_cache

from matins.db.database import Database
from matins.db.execution import runs
from matins.db.execution.runs import Run
from matins.db.workflow import items, stages
from matins.db.workflow.items import Item
from matins.db.workflow.stages import Stage


@dataclass(frozen=True)
class Child:
    item: Item
    parent: Run
    stage: Stage
    sees: list[Stage]


def load_child(db: Database, run: Run) -> Child:
    item = items.of_child(db, run.id)
    return Child(item, *_shared(db, run.root_id, item.stage_id, item.revision))


@lru_cache(maxsize=16)
def _shared(
    db: Database, parent_id: str, stage_id: str, revision: str
) -> tuple[Run, Stage, list[Stage]]:
    """These change only with `revision`. They hold the items' list, so all share one copy."""
    (stage,) = stages.get(db, [stage_id])
    return runs.get(db, parent_id), stage, stages.get(db, stage.sees or [])
