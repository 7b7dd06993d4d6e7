"""Embeddings, from the same kind of endpoint and under the same budgets as a chat model."""

from matins.db.execution.spend import Amount
from matins.definitions.config import Model
from matins.definitions.prices import Usage
from matins.errors import describe
from matins_worker.claim import Claim
from matins_worker.model import endpoint
from matins_worker.model.budget import Budget
from matins_worker.model.caps import LEAST_REPLY
from matins_worker.model.errors import ModelError
from matins_worker.model.replies import estimate_tokens
from matins_worker.model.wrappers.traced import attributes_of
from matins_worker.spans import call_span

# Qwen takes no more in one request.
_BATCH = 10


def embed(
    claim: Claim, budget: Budget, model: Model, texts: list[str]
) -> tuple[list[list[float]], Amount]:
    """A vector for each text, and what they cost. Raises ModelError."""
    hold = budget.reserve(model, estimate_tokens(texts), LEAST_REPLY)
    vectors: list[list[float]] = []
    tokens = 0
    try:
        for start in range(0, len(texts), _BATCH):
            batch, used = _embed_batch(claim, model, texts[start : start + _BATCH])
            vectors += batch
            tokens += used
    finally:
        spent = budget.charge(hold, Usage(tokens))
    return vectors, spent


def _embed_batch(claim: Claim, model: Model, texts: list[str]) -> tuple[list[list[float]], int]:
    with call_span(claim, "embeddings", model.name, attributes_of(model)) as (span, traceparent):
        vectors, tokens = _post(claim, model, texts, traceparent)
        span.attributes["gen_ai.usage.input_tokens"] = tokens
    return vectors, tokens


def _post(
    claim: Claim, model: Model, texts: list[str], traceparent: str | None
) -> tuple[list[list[float]], int]:
    try:
        reply = endpoint.post(
            model,
            "/embeddings",
            model.extra_body | {"input": texts},
            timeout=claim.allow(model.timeout.total_seconds()),
            max_bytes=claim.app.settings.max_result_bytes,
            trace_id=claim.run.trace_id,
            traceparent=traceparent,
        )
        items = sorted(reply["data"], key=lambda item: item.get("index") or 0)
        vectors = [[float(number) for number in item["embedding"]] for item in items]
        if len(vectors) != len(texts) or not all(vectors):
            raise ValueError("some are missing")
        return vectors, int(
            (reply.get("usage") or {}).get("total_tokens") or estimate_tokens(texts)
        )
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(f"{model.name} sent no embeddings ({describe(error)}).") from error
