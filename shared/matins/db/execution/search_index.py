"""What past runs reported, indexed for `recall`. A run is indexed when first searched for."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import psycopg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import TSQUERY, distinct_on

from matins.db.database import Sql
from matins.db.expressions import (
    const,
    field_names,
)
from matins.db.tables import runs, search_index

_TEXT = sa.func.left(sa.func.concat_ws("\n", runs.c.headline, runs.c.details), 20_000)
_REPORTED = runs.c.state.in_([const("done"), const("failed")]) & runs.c.pruned_at.is_(None)
_INDEXED = search_index.join(runs, runs.c.id == search_index.c.run_id)
_CJK = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")


@dataclass(frozen=True)
class Match:
    run: str
    at: datetime
    outcome: str
    headline: str
    details: str | None


def _spaced(text: str) -> str:
    """Postgres finds no word breaks in Chinese, so index each character and each pair."""

    def pieces(run: re.Match[str]) -> str:
        return " ".join(["", *run[0], *map("".join, zip(run[0], run[0][1:], strict=False)), ""])

    return _CJK.sub(pieces, text)


def index_text(sql: Sql, job: str, limit: int) -> None:
    """Also runs that have been retried since they were indexed."""
    is_current = sa.exists().where(
        search_index.c.run_id == runs.c.id, search_index.c.as_of == runs.c.finished_at
    )
    fresh = sql.rows(
        lambda id, finished_at, text: (id, finished_at, _spaced(text)),
        sa.select(runs.c.id, runs.c.finished_at, _TEXT.label("text"))
        .where(runs.c.job == job, runs.c.parent_id.is_(None), _REPORTED, ~is_current)
        .order_by(runs.c.created_at.desc())
        .limit(limit),
    )
    ids, times, texts = ([row[column] for row in fresh] for column in range(3))
    sql.execute(
        """INSERT INTO recollections (run_id, job, as_of, words)
           SELECT id, :job, as_of, to_tsvector('english', text)
           FROM unnest(CAST(:ids AS uuid[]), CAST(:times AS timestamptz[]), CAST(:texts AS text[]))
               AS fresh (id, as_of, text) ORDER BY id
           ON CONFLICT (run_id) DO UPDATE
           SET as_of = excluded.as_of, words = excluded.words, embedder = NULL""",
        job=job,
        ids=ids,
        times=times,
        texts=texts,
    )


def unembedded(sql: Sql, job: str, embedder: str, limit: int) -> dict[str, list[str]]:
    """Newest first: each distinct text, with the runs that reported it."""
    query = (
        sa.select(
            sa.func.left(_TEXT, 2000).label("text"), sa.func.array_agg(runs.c.id).label("ids")
        )
        .select_from(_INDEXED)
        .where(search_index.c.job == job, _REPORTED)
        .where(search_index.c.embedder.is_distinct_from(embedder))
        .group_by("text")
        .order_by(sa.func.max(search_index.c.as_of).desc())
        .limit(limit)
    )
    return dict(sql.rows(lambda text, ids: (text, ids), query))


def save_embedding(sql: Sql, run_ids: list[str], embedder: str, vector: list[float]) -> None:
    sql.execute(
        """UPDATE recollections SET embedder = :embedder, embedding = CAST(:vector AS real[])
           WHERE run_id = ANY(CAST(:ids AS uuid[]))""",
        ids=run_ids,
        embedder=embedder,
        vector=vector,
    )


def pgvector_schema(sql: Sql) -> str | None:
    """Where pgvector is, after installing it if we may. None if it cannot be had."""
    find = """SELECT nspname FROM pg_extension JOIN pg_namespace ON pg_namespace.oid = extnamespace
              WHERE extname = 'vector'"""
    if not sql.value(find):
        # Absent, forbidden, or being created by another worker just now.
        with suppress(psycopg.DatabaseError):
            sql.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    schema: str | None = sql.value(find)
    return schema


def by_words(sql: Sql, job: str, query: str, limit: int) -> list[Match]:
    # Any of the words will do, and more of them rank higher.
    all_of = sa.func.plainto_tsquery("english", _spaced(query)).cast(sa.Text)
    terms, words = sa.func.replace(all_of, " & ", " | ").cast(TSQUERY), search_index.c.words
    return _best(sql, job, words.bool_op("@@")(terms), -sa.func.ts_rank(words, terms), limit)


def by_meaning(
    sql: Sql, job: str, schema: str, embedder: str, vector: list[float], limit: int
) -> list[Match]:
    # Stored as plain arrays, so that our schema needs no extension. One job's are few.
    pgvector, stored = partial(sa.Function, packagenames=(schema,)), search_index.c.embedding
    pair = (
        pgvector("array_to_vector", v, -1, False) for v in (stored, sa.cast(vector, stored.type))
    )
    distance = pgvector("cosine_distance", *pair)
    return _best(sql, job, search_index.c.embedder == embedder, distance, limit)


def _best(
    sql: Sql, job: str, matches: sa.ColumnElement[bool], distance: sa.ColumnElement[Any], limit: int
) -> list[Match]:
    """Runs that said the same thing count once, as the latest of them."""
    said = (runs.c.headline, sa.func.md5(runs.c.details))
    found = (
        sa.select(
            runs.c.id.label("run"),
            runs.c.finished_at.label("at"),
            sa.func.coalesce(runs.c.verdict, runs.c.state).label("outcome"),
            *runs.c["headline", "details"],
            distance.label("distance"),
        )
        .select_from(_INDEXED)
        .where(search_index.c.job == job, _REPORTED, matches)
        .ext(distinct_on(*said))
        .order_by(*said, runs.c.finished_at.desc())
        .subquery()
    )
    best = sa.select(*found.c[tuple(field_names(Match))])
    return sql.rows(Match, best.order_by(found.c.distance, found.c.at.desc()).limit(limit))
