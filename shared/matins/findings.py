"""Findings as a run states them. `notify/findings` follows them from run to run."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, Self, get_args

from matins.redaction import redact

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

THE_JOB = ""  # In place of a step's id, for what the job's `findings` states.
MOST_FINDINGS = 500  # For one run.
_SUBJECT_CHARS, _SUMMARY_CHARS = 200, 1000


@dataclass(frozen=True)
class Stated:
    subject: str
    severity: Severity
    summary: str
    evidence: str | None = None
    unverified: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, subject: str, severity: Severity, summary: str) -> Self:
        return cls(_line(subject, _SUBJECT_CHARS), severity, _line(summary, _SUMMARY_CHARS))

    @property
    def name(self) -> str:
        """What it is known by. A model does not keep to one letter case."""
        return self.subject.lower()

    @property
    def rank(self) -> int:
        return SEVERITIES.index(self.severity)

    @property
    def sentence(self) -> str:
        named = re.search(rf"(?<!\w){re.escape(self.name)}(?!\w)", self.summary.lower())
        return self.summary if named else f"{self.subject}: {self.summary}"


@dataclass(frozen=True)
class Statement:
    """All that one step has found. With no findings, it says that all is clear."""

    step: str
    findings: list[Stated]
    as_of: datetime  # When the step began to look.
    thorough: bool  # Only then is a finding that it leaves out gone.
    reused: bool = False  # It only repeats an earlier run, and so resolves nothing.

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"as_of": self.as_of.isoformat()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        findings = [Stated(**each) for each in data["findings"]]
        as_of = datetime.fromisoformat(data["as_of"])
        return cls(data["step"], findings, as_of, data["thorough"], data["reused"])


def worst_first(findings: Iterable[Stated]) -> list[Stated]:
    """One for each subject: the most severe, and of those the first."""
    kept: dict[str, Stated] = {}
    for finding in sorted(findings, key=lambda each: -each.rank):
        kept.setdefault(finding.name, finding)
    return list(kept.values())


def listed_in(statements: Iterable[Statement]) -> list[Stated]:
    return worst_first(finding for statement in statements for finding in statement.findings)


def within_limit(statements: list[Statement]) -> list[Statement]:
    """Past the limit, one finding stands for the least severe, and nothing resolves."""
    if not (rest := (listed := listed_in(statements))[MOST_FINDINGS:]):
        return statements
    kept = {id(finding) for finding in listed[:MOST_FINDINGS]}
    cut = [
        replace(each, findings=[f for f in each.findings if id(f) in kept], thorough=False)
        for each in statements
    ]
    summary = (
        f"{len(rest):,} more findings are left out, since a run keeps {MOST_FINDINGS}. "
        "State one finding for each kind of trouble, and list the items in a file."
    )
    cut[0].findings.append(Stated("too many findings", rest[0].severity, summary))
    return cut


def _line(text: str, most_chars: int) -> str:
    """As Postgres gives it back, or a subject would never be found again."""
    text = redact(text).replace("\0", " ").encode(errors="replace").decode()
    text = " ".join(text.split())
    return text if len(text) <= most_chars else f"{text[: most_chars - 1]}…"
