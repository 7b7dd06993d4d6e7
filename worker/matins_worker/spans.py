"""The spans of a claim's calls, named as OpenTelemetry's GenAI conventions have them."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matins.tracing.spans import Span, claim_span_id
from matins_worker.claim import Claim
from matins_worker.journal import current_position


@contextmanager
def call_span(
    claim: Claim, operation: str, name: str, attributes: dict[str, Any]
) -> Iterator[tuple[Span, str | None]]:
    """Its span, and the `traceparent` for whatever it calls."""
    run, tracer = claim.run, claim.app.tracer
    span = Span(
        run=run,
        name=f"{operation} {name}",
        id=secrets.token_hex(8),
        parent_id=claim_span_id(run),
        start=claim.now(),
        is_client=operation != "execute_tool",
        attributes=attributes,
    )
    try:
        yield span, tracer.traceparent(run, span.id)
    except Exception as error:
        span.error = type(error).__name__
        span.content["matins.error"] = str(error)
        raise
    finally:
        if tracer.records(run):
            position = current_position() or None
            span.attributes |= {"gen_ai.operation.name": operation, "matins.position": position}
            span.attributes |= {"matins.job": run.job, "matins.run": run.root_id}
            span.end = claim.now()
            tracer.send(span)
