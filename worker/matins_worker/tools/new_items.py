"""Tells one call which items are new, and notes them for the run's verdict to commit."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from matins.db.database import Database
from matins.db.execution.runs import Run
from matins.db.execution.steps import NewStep
from matins.db.registry import handled
from matins.definitions.steps import OnlyNew
from matins.item_ids import only_new
from matins_worker.journal import Journal

STEP_NAME = "only_new"


class NewItems:
    def __init__(self, journal: Journal, run: Run, call_id: str, db: Database | None) -> None:
        """A dry run gives the real database as `db`, which is only read."""
        self._journal, self._run, self._call_id, self._db = journal, run, call_id, db
        self._to_note: defaultdict[timedelta, list[str]] = defaultdict(list)

    def unhandled(self, digests: list[str], seconds: float, limit: int | None) -> list[str]:
        job, lasts = self._run.job, timedelta(seconds=seconds)
        found = self._journal.query(lambda db: handled.look_up(self._db or db, job, digests, lasts))
        new = [digest for digest, is_new in found.items() if is_new][:limit]
        self._to_note[lasts] += [*new, *(digest for digest, is_new in found.items() if not is_new)]
        return new

    def note(self) -> None:
        """Once the call has succeeded. They are stored with its result."""
        for lasts, ids in self._to_note.items():
            if ids:
                self._journal.handles_items = True
                self._journal.defer(
                    partial(
                        handled.note, run=self._run, call_id=self._call_id, ids=ids, lasts=lasts
                    )
                )

    def step(self, spec: OnlyNew, items: Sequence[Any], ids: Sequence[Any]) -> NewStep:
        """Raises ValueError for items that cannot be told apart."""
        seconds = spec.expires.total_seconds()
        new = only_new(items, ids, lambda digests: self.unhandled(digests, seconds, spec.limit))
        self.note()
        return NewStep(kind="read", name=STEP_NAME, arguments={"items": len(items)}, result=new)
