"""A job's `findings`, which need no model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from matins.definitions.reporting import FindingRule
from matins.definitions.templates import braced, evaluate, holds, render
from matins.errors import TemplateError
from matins.findings import MOST_FINDINGS, THE_JOB, Stated, Statement, worst_first
from matins.outcome import Outcome
from matins_worker.claim import Stop
from matins_worker.findings.excerpts import Excerpts
from matins_worker.findings.listed import Listed

_MOST_ITEMS = 10_000
_MOST_ERRORS = 10  # Each may have used up its time limit.


def state(
    rules: Sequence[FindingRule],
    names: Mapping[str, Any],
    excerpts: Excerpts,
    as_of: datetime,
    *,
    thorough: bool,
    besides: Sequence[Statement],
) -> Statement:
    """If one cannot be worked out, the run fails. It keeps the others, and those `besides`."""
    stated: list[Stated] = []
    errors: list[TemplateError] = []
    for rule in rules:
        with _noting(errors):
            for given in _items_of(rule, names):
                with _noting(errors):
                    stated += _finding(rule, given)
                if len(errors) >= _MOST_ERRORS:
                    break
    found = worst_first(stated)
    found[:MOST_FINDINGS] = (replace(f, evidence=excerpts.of(f)) for f in found[:MOST_FINDINGS])
    statement = Statement(THE_JOB, found, as_of, thorough)
    if errors:
        failure = Outcome.failed("template_error", str(errors[0]))
        raise Stop(replace(failure, statements=[*besides, statement]))
    return statement


@contextmanager
def _noting(errors: list[TemplateError]) -> Iterator[None]:
    try:
        yield
    except TemplateError as error:
        errors.append(error)


def _items_of(rule: FindingRule, names: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    items = evaluate("findings", braced(rule.for_each), names) if rule.for_each else [None]
    if not isinstance(items, list):
        raise TemplateError(f"`findings` needs a list, and got {str(items)[:100]!r}")
    if len(items) > _MOST_ITEMS:
        raise TemplateError(
            f"`findings` has {len(items):,} items, over the limit of {_MOST_ITEMS:,}"
        )
    return ({**names, "item": item, "index": index} for index, item in enumerate(items))


def _finding(rule: FindingRule, names: Mapping[str, Any]) -> list[Stated]:
    if rule.condition and not holds("findings.if", rule.condition, names):
        return []
    fields = {f: render(f"findings.{f}", getattr(rule, f), names) for f in Listed.model_fields}
    fields["summary"] = fields["summary"].strip() or fields["subject"]
    try:
        return [Listed.model_validate(fields).stated()]
    except ValidationError as error:
        field, why = (first := error.errors()[0])["loc"][0], first["msg"]
        raise TemplateError(f"`findings.{field}` is {first['input']!r:.100}: {why}") from None
