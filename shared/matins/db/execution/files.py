"""The files that a run's skills have returned."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert as upsert

from matins.db.database import Sql
from matins.db.execution.runs import Run
from matins.db.expressions import const, param
from matins.db.tables import files
from matins.files import File


@dataclass(frozen=True)
class StoredFile:
    id: str
    name: str
    content_type: str
    size: int


_c = files.c
_FILES = sa.select(_c.id, _c.name, _c.content_type, sa.func.octet_length(_c.content).label("size"))
_later = files.alias("later").c
# A file that a run makes again replaces the first. Two items may each have one of the same name.
_REPLACED = sa.exists().where(
    _later.root_id == _c.root_id,
    _later.run_id == _c.run_id,
    _later.name == _c.name,
    _later.created_at > _c.created_at,
)
_OF_ROOT = _FILES.where(_c.root_id == param("root"), ~_REPLACED).order_by(_c.created_at)
_OF_CHILD = _OF_ROOT.where(_c.run_id.in_([param("root"), param("own")]))
_CONTENT = sa.select(_c.content).where(_c.id == param("file")).limit(const(1))


def add(sql: Sql, run: Run, call_id: str, file: File) -> None:
    id = str(uuid.uuid5(uuid.UUID(call_id), f"{run.id}/{file.name}"))
    row = {"id": id, "call_id": call_id, "run_id": run.id, "root_id": run.root_id} | vars(file)
    new = upsert(files).values(row)
    again = {name: new.excluded[name] for name in ("content_type", "content", "created_at")}
    sql.execute(new.on_conflict_do_update(index_elements=[_c.id], set_=again))


def discard(sql: Sql, run: Run, call_ids: Sequence[str]) -> None:
    sql.execute(sa.delete(files).where(_c.root_id == run.root_id, _c.call_id.in_(call_ids)))


def of_run(sql: Sql, run: Run) -> list[StoredFile]:
    """A run's and all its children's; or a child's and its parent's."""
    query = _OF_CHILD if run.parent_id else _OF_ROOT
    return sql.rows(StoredFile, query, root=run.root_id, own=run.id)


def get(sql: Sql, id: str) -> StoredFile | None:
    return sql.row(StoredFile, _FILES.where(_c.id == id))


def content(sql: Sql, id: str) -> bytes:
    """Empty if it has just been pruned."""
    return bytes(sql.value(_CONTENT, file=id) or b"")
