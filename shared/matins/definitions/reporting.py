"""A job's `findings` and `notify`: what counts as wrong, and who hears of it when."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from matins.definitions.config import Routes
from matins.definitions.documents import Section, Text
from matins.definitions.fields import END_NAMES
from matins.definitions.steps import Ladder
from matins.definitions.templates import braced, expression_using, names_used, using
from matins.errors import suggest
from matins.findings import SEVERITIES

_MESSAGE_NAMES = (
    *("job", "owner", "run", "key", "trace_id", "event", "verdict", "reason", "recovered"),
    *("outcome", "headline", "details", "writes", "scope", "findings"),
)
_RULE_NAMES = (*END_NAMES, "item", "index")


def _check_severity(text: str) -> str:
    if "{" not in text and text.lower() not in SEVERITIES:
        raise ValueError(f"unknown severity {text!r}; {suggest(text, SEVERITIES)}")
    return text


class Notify(Routes, Ladder):
    when: Literal["change", "acted", "always", "never"] = "change"
    resolve_after: int = Field(default=1, ge=1, le=1000)
    evidence: bool = True
    fingerprint: Annotated[Text, using(END_NAMES)] | None = None
    template: Annotated[Text, using(_MESSAGE_NAMES)] | None = None

    @model_validator(mode="after")
    def _anyone_acknowledges(self) -> Self:
        if any(rung.approvers for rung in self.escalate):
            raise ValueError("`approvers` is for a question; anyone may acknowledge a finding")
        return self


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
