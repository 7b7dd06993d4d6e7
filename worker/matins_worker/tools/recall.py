"""The built-in `recall` skill: search what this job's earlier runs reported."""

from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any

from matins.db.execution import search_index
from matins.db.execution.search_index import Match
from matins.db.execution.spend import Amount
from matins.db.execution.steps import NewStep
from matins_worker.claim import Claim
from matins_worker.model.embeddings import embed
from matins_worker.model.errors import ModelError
from matins_worker.model.gateway import Gateway
from matins_worker.skills.builtins import Recall

# For each call. A longer history is caught up with over several, newest first.
_MOST_INDEXED = 5000
_MOST_EMBEDDED = 30
_DETAIL_CHARS = 2000


def recall(claim: Claim, models: Gateway, step: NewStep) -> NewStep:
    asked, job = Recall.model_validate(step.arguments), claim.run.job
    claim.query(lambda db: search_index.index_text(db, job, _MOST_INDEXED))
    by_words = claim.query(lambda db: search_index.by_words(db, job, asked.query, asked.limit))
    by_meaning: list[Match] = []
    used, result = Amount(), {}
    if name := claim.app.config().embedding:
        try:
            by_meaning, used = _by_meaning(claim, models, name, asked)
        except ModelError as error:
            result["note"] = f"Searched by words only: {error}"
    # Alternately: meaning finds a paraphrase, and words find a ticket's number.
    merged = {each.run: each for each in chain(*zip_longest(by_meaning, by_words)) if each}
    found = [_shown(each) for each in merged.values()][: asked.limit]
    step = replace(step, tokens=used.tokens, input_tokens=used.tokens, cost=used.cost)
    return replace(step, result={"runs": found, **result})


def _by_meaning(
    claim: Claim, models: Gateway, name: str, asked: Recall
) -> tuple[list[Match], Amount]:
    job, model = claim.run.job, claim.app.config().model(name)
    if not (schema := claim.query(search_index.pgvector_schema)):
        raise ModelError("the database lacks pgvector; run CREATE EXTENSION vector there.")
    who = model.identity
    waiting = claim.query(lambda db: search_index.unembedded(db, job, who, _MOST_EMBEDDED))
    (query, *vectors), used = embed(claim, models.budget, model, [asked.query, *waiting])

    def store_and_search(db: Any) -> list[Match]:
        for run_ids, vector in zip(waiting.values(), vectors, strict=True):
            search_index.save_embedding(db, run_ids, who, vector)
        return search_index.by_meaning(db, job, schema, who, query, asked.limit)

    return claim.query(store_and_search), used


def _shown(found: Match) -> dict[str, Any]:
    details = found.details
    if details and len(details) > _DETAIL_CHARS:
        details = f"{details[:_DETAIL_CHARS]} [cut]"
    return vars(found) | {"at": found.at.isoformat(timespec="seconds"), "details": details}
