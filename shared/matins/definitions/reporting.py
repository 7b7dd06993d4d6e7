"""A job's `findings` and `notify`: what counts as wrong, and who hears of it when."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from matins.definitions.config import Routes
from matins.definitions.documents import Section, Text
from matins.definitions.fields import END_NAMES
from matins.definitions.steps import Ladder, Rung
from matins.definitions.templates import braced, expression_using, names_used, using
from matins.errors import suggest
from matins.findings import SEVERITIES, Severity

_MESSAGE_NAMES = (
    *("job", "owner", "run", "key", "trace_id", "event", "verdict", "reason", "recovered"),
    *("outcome", "headline", "details", "writes", "scope", "findings", "instance", "vars"),
)
_RULE_NAMES = (*END_NAMES, "item", "index")


def _check_severity(text: str) -> str:
    if "{" not in text and text.lower() not in SEVERITIES:
        raise ValueError(f"unknown severity {text!r}; {suggest(text, SEVERITIES)}")
    return text


def _not_a_duration(value: Any) -> Any:
    if isinstance(value, str) and not value.strip().isdecimal():
        raise ValueError(f"expected a number of runs, such as 3, got {value!r}")
    return value


class FindingRung(Rung):
    severity: Severity = "info"  # Or a higher one.


class Notify(Routes, Ladder):
    escalate: list[FindingRung] = Field(default=[])
    when: Literal["change", "acted", "always", "never"] = "change"
    resolve_after: Annotated[int, BeforeValidator(_not_a_duration)] = Field(
        default=1, ge=1, le=1000
    )
    evidence: bool = True
    fingerprint: Annotated[Text, using(END_NAMES)] | None = None
    template: Annotated[Text, using(_MESSAGE_NAMES)] | None = None

    def ladder_for(self, severity: Severity) -> Ladder:
        rank = SEVERITIES.index
        rungs = [rung for rung in self.escalate if rank(rung.severity) <= rank(severity)]
        return self.model_copy(update={"escalate": rungs})


class FindingRule(Section):
    """States one finding, or one for each item, where its condition holds."""

    for_each: Annotated[str, expression_using(END_NAMES)] | None = None
    condition: Annotated[str, expression_using(_RULE_NAMES)] | None = Field(None, alias="if")
    subject: Annotated[Text, using(_RULE_NAMES)]
    severity: Annotated[Text, using(_RULE_NAMES), AfterValidator(_check_severity)] = "warning"
    summary: Annotated[Text, using(_RULE_NAMES)]

    @model_validator(mode="before")
    @classmethod
    def _from_an_expression(cls, data: Any) -> Any:
        """One that gives a whole list is a rule that takes each finding as it is."""
        if not isinstance(data, str):
            return data
        return {"for_each": data, "severity": "{{ item.severity | default('warning') }}"} | {
            name: f"{{{{ item.{name} }}}}" for name in ("subject", "summary")
        }

    @model_validator(mode="after")
    def _has_its_item(self) -> Self:
        if not self.for_each and (used := {"item", "index"} & names_used(self.templates)):
            raise ValueError(f"there is no `{min(used)}` here; add `for_each`")
        return self

    @property
    def templates(self) -> list[str]:
        expressions = filter(None, (self.for_each, self.condition))
        return [*map(braced, expressions), self.subject, self.severity, self.summary]
