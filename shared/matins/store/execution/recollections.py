"""What past runs reported, indexed for `recall`. A run is indexed when first searched for."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import psycopg

from matins.store.database import Sql

_MOST_CHARS = 20_000
_TEXT = f"left(concat_ws(E'\\n', headline, details), {_MOST_CHARS})"
_CJK = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_REPORTED = "state IN ('done', 'failed') AND pruned_at IS NULL"


@dataclass(frozen=True)
class Recollection:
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
    fresh = sql.rows(
        lambda id, finished_at, text: (id, finished_at, _spaced(text)),
        f"""SELECT id, finished_at, {_TEXT} AS text FROM runs
            WHERE job = %(job)s AND parent_id IS NULL AND {_REPORTED} AND NOT EXISTS (
                SELECT FROM recollections WHERE run_id = runs.id AND as_of = runs.finished_at)
            ORDER BY created_at DESC LIMIT %(limit)s""",
        job=job,
        limit=limit,
    )
    ids, times, texts = ([row[column] for row in fresh] for column in range(3))
    sql.execute(
        """INSERT INTO recollections (run_id, job, as_of, words)
           SELECT id, %(job)s, as_of, to_tsvector('english', text)
           FROM unnest(%(ids)s::uuid[], %(times)s::timestamptz[], %(texts)s::text[])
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
    return dict(
        sql.rows(
            lambda text, ids: (text, ids),
            f"""SELECT left({_TEXT}, 2000) AS text, array_agg(id::text) AS ids
                FROM recollections r JOIN runs ON id = run_id
                WHERE r.job = %(job)s AND embedder IS DISTINCT FROM %(embedder)s AND {_REPORTED}
                GROUP BY 1 ORDER BY max(as_of) DESC LIMIT %(limit)s""",
            job=job,
            embedder=embedder,
            limit=limit,
        )
    )


def save_embedding(sql: Sql, run_ids: list[str], embedder: str, vector: list[float]) -> None:
    sql.execute(
        """UPDATE recollections SET embedder = %(embedder)s, embedding = %(vector)s::real[]
           WHERE run_id = ANY(%(ids)s::uuid[])""",
        ids=run_ids,
        embedder=embedder,
        vector=vector,
    )


def pgvector_schema(sql: Sql) -> str | None:
    """Where pgvector is, after installing it if we may. None if it cannot be had."""
    find = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
    if not sql.value(find):
        # Absent, forbidden, or being created by another worker just now.
        with suppress(psycopg.DatabaseError):
            sql.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    schema: str | None = sql.value(find)
    return schema


def by_words(sql: Sql, job: str, query: str, limit: int) -> list[Recollection]:
    # Any of the words will do, and more of them rank higher.
    terms = "replace(plainto_tsquery('english', %(query)s)::text, ' & ', ' | ')::tsquery"
    return _best(
        sql,
        f"words @@ {terms}",
        f"-ts_rank(words, {terms})",
        job=job,
        limit=limit,
        query=_spaced(query),
    )


def by_meaning(
    sql: Sql, job: str, schema: str, embedder: str, vector: list[float], limit: int
) -> list[Recollection]:
    # Stored as plain arrays, so that our schema needs no extension. One job's are few.
    distance = (
        f"embedding::{schema}.vector OPERATOR({schema}.<=>) %(vector)s::real[]::{schema}.vector"
    )
    return _best(
        sql,
        "embedder = %(embedder)s",
        distance,
        job=job,
        limit=limit,
        embedder=embedder,
        vector=vector,
    )


def _best(sql: Sql, condition: str, distance: str, **params: object) -> list[Recollection]:
    """Runs that said the same thing count once, as the latest of them."""
    return sql.rows(
        Recollection,
        f"""SELECT run, at, outcome, headline, details FROM (
                SELECT DISTINCT ON (headline, md5(details)) id AS run, finished_at AS at, headline,
                    coalesce(verdict, state) AS outcome, details, {distance} AS distance
                FROM recollections r JOIN runs ON id = run_id
                WHERE r.job = %(job)s AND {_REPORTED} AND {condition}
                ORDER BY headline, md5(details), finished_at DESC) found
            ORDER BY distance, at DESC LIMIT %(limit)s""",
        **params,
    )
