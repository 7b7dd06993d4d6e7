"""A job's `findings`, which need no model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from matins.definitions.reporting import FindingRule
from matins.definitions.templates import braced, evaluate, holds, render
from matins.errors import TemplateError
from matins.findings import MOST_FINDINGS, THE_JOB, Stated, Statement, worst_first
from matins_worker.findings.excerpts import Excerpts
from matins_worker.findings.listed import Listed

_MOST_ITEMS = 10_000


def state(
    rules: Sequence[FindingRule],
    names: Mapping[str, Any],
    excerpts: Excerpts,
    as_of: datetime,
    *,
    thorough: bool,
) -> Statement:
    """Raises TemplateError."""
    found = worst_first(finding for rule in rules for finding in _of_rule(rule, names))
    found[:MOST_FINDINGS] = (replace(f, evidence=excerpts.of(f)) for f in found[:MOST_FINDINGS])
    return Statement(THE_JOB, found, as_of, thorough)


def _of_rule(rule: FindingRule, names: Mapping[str, Any]) -> Iterator[Stated]:
    items = evaluate("findings", braced(rule.for_each), names) if rule.for_each else [None]
    if not isinstance(items, list):
        raise TemplateError(f"`findings` needs a list, and got {str(items)[:100]!r}")
    if len(items) > _MOST_ITEMS:
        raise TemplateError(
            f"`findings` has {len(items):,} items, over the limit of {_MOST_ITEMS:,}"
        )
    for index, item in enumerate(items):
        given = {**names, "item": item, "index": index}
        if rule.condition and not holds("findings.if", rule.condition, given):
            continue
        fields = {f: render(f"findings.{f}", getattr(rule, f), given) for f in Listed.model_fields}
        try:
            yield Listed.model_validate(fields).stated()
        except ValidationError as error:
            field, why = (first := error.errors()[0])["loc"][0], first["msg"]
            raise TemplateError(f"`findings.{field}` is {first['input']!r:.100}: {why}") from None
