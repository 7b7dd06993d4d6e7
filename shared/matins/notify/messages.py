"""What a message says, who it is for, and putting it in the outbox."""

import uuid
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Literal, Self

from matins.db.database import Sql
from matins.db.execution import files
from matins.db.execution.runs import Run
from matins.db.registry.jobs import Version
from matins.db.system import outbox
from matins.definitions.rendering import environment
from matins.definitions.reporting import Notify
from matins.definitions.templates import render
from matins.errors import TemplateError
from matins.notify.causes import cause_of
from matins.notify.findings import wording
from matins.notify.findings.wording import NO_FINDINGS, Lists
from matins.notify.text import defuse
from matins.redaction import redact, redact_data

Event = Literal[
    "verdict", "failed", "message", "finding", "digest", "overdue", "approval", "unknown_write"
]

# Stand-ins for the workspace's default channels. Whoever posts a message may have no matins.yaml
# to hand, so maintenance fills these in.
DEFAULT_NEWS, DEFAULT_PROBLEMS = PLACEHOLDERS = (":news", ":problems")

MOST_FILES = 10

_NAMESPACE = uuid.UUID("6b1f0c1e-5d0b-4f6e-9a53-6d6174696e73")
_TEMPLATE = environment.from_string("""\
**{{ scope ~ ": " if scope and scope not in headline.split() else "" }}{{ headline }}**
{% if details %}
{{ details }}
{% endif %}{% if findings %}
{{ findings }}
{% endif %}{% if writes %}
Writes:

{% for write in writes %}- {{ write }}
{% endfor %}{% endif %}
{{ [job, outcome, run and "run " ~ run[:8], trace_id and "trace " ~ trace_id]
   | select | join(" · ") }}""")


@dataclass(frozen=True, kw_only=True)
class Message:
    """Its fields are also the body of a webhook."""

    event: Event
    headline: str
    details: str | None = None
    job: str | None = None
    owner: str | None = None
    run: str | None = None
    key: str | None = None
    trace_id: str | None = None
    verdict: str | None = None
    reason: str | None = None
    recovered: bool = False
    step: str | None = None
    question: str | None = None
    writes: tuple[str, ...] = ()  # From the journal, whatever the headline says.
    scope: str | None = None
    findings: Lists = field(default_factory=lambda: NO_FINDINGS)
    findings_only: bool = False  # It has no other news.
    files: tuple[dict[str, Any], ...] = ()
    held: tuple[dict[str, Any], ...] = ()  # The messages that a digest stands for.
    instance_of: str | None = None
    cause: str | None = None  # Those of a job's instances that share it are sent as one.
    instances: dict[str, Any] | None = None  # In that one: who is `raised`, `recovered`, `open`.

    def about(self, run: Run) -> Self:
        message = replace(self, job=run.job, scope=run.scope or None)
        return replace(message, run=run.id, key=run.key, trace_id=run.trace_id)

    def with_files_of(self, sql: Sql, run: Run) -> Self:
        found = files.of_run(sql, run)
        details = self.details
        if rest := len(found[MOST_FILES:]):
            more = f"{rest:,} more files: see `matins files {run.root_id[:8]}`."
            details = f"{details or ''}\n\n{more}".strip()
        return replace(self, files=tuple(map(vars, found[:MOST_FILES])), details=details)

    @property
    def outcome(self) -> str:
        word = self.verdict or self.event.replace("_", " ")
        if self.recovered:
            return f"recovered, {word}" if self.verdict else "recovered"
        return f"{word} ({self.reason})" if self.reason else word

    def markdown(self, template: str | None = None, **more: Any) -> str:
        """Only the template's own text can mention anyone or embed anything."""
        names = {k: defuse(v) if isinstance(v, str) else v for k, v in vars(self).items()}
        names |= {"outcome": self.outcome, "details": names["details"] or ""}
        names["writes"] = [*map(defuse, self.writes)]
        names["findings"] = wording.markdown(self.findings, vars(self))
        try:
            if template and (text := render("notify.template", template, names | more).strip()):
                return text
        except TemplateError as error:  # A broken template must not lose the message.
            return f"{self.markdown()}\n\n{defuse(str(error))}"
        return _TEMPLATE.render(names)

    def letter(
        self,
        once: tuple[object, ...] = (),
        template: str | None = None,
        urgency: str | None = None,
        **more: Any,
    ) -> outbox.Letter:
        message_id = uuid.uuid5(_NAMESPACE, repr(once)) if once else uuid.uuid4()
        text = redact(self.markdown(template, **more))
        return outbox.Letter(
            str(message_id), self.job, self.run, redact_data(vars(self)), text, urgency
        )


def channels_for(notify: Notify, *, news: bool, problem: bool) -> set[str]:
    to = [DEFAULT_NEWS] if notify.to is None else notify.to
    problems_to = notify.problems_to
    if problems_to is None:
        problems_to = [DEFAULT_PROBLEMS] if notify.to is None else notify.to
    return {*(to if news else ()), *(problems_to if problem else ())}


def post(
    sql: Sql,
    message: Message,
    version: Version | None,
    *,
    news: bool = False,
    problem: bool = False,
    once: tuple[object, ...] = (),
    to: list[str] | None = None,
    wait: timedelta = timedelta(),
    alone: bool = False,
) -> None:
    """Queue a message for a job's routine channels, its problem channels, both, or just `to`.

    Messages with the same `once` are the same message, and it is sent once. An instance's problem
    is told together with those of the others, unless it has to go `alone`.
    """
    if version and version.instance_of and problem:
        cause = None if alone else cause_of(vars(message), version)
        message = replace(message, cause=cause)
    notify = version.job.notify if version else Notify()
    channels = to or channels_for(notify, news=news, problem=problem)
    outbox.add(sql, letter_for(message, version, problem=problem, once=once), channels, wait=wait)


def letter_for(
    message: Message,
    version: Version | None,
    *,
    problem: bool = False,
    once: tuple[object, ...] = (),
    templated: bool = True,
) -> outbox.Letter:
    if version:
        message = replace(message, owner=version.job.owner, instance_of=version.instance_of)
    # A job's template is for what its runs report. Matins's own alerts keep their wording.
    from_a_run = message.event in ("verdict", "failed", "finding") or (
        message.event == "message" and message.run and not message.reason
    )
    urgency = _urgency(message, problem, once)
    if not (version and from_a_run and templated):
        return message.letter(once, None, urgency)
    values = {k: defuse(v) if isinstance(v, str) else v for k, v in version.job.vars.items()}
    template = version.job.notify.template
    return message.letter(once, template, urgency, vars=values, instance=version.instance)


def _urgency(message: Message, problem: bool, once: tuple[object, ...]) -> str | None:
    """The daily cap lets through a job's first message of each urgency."""
    if message.event == "unknown_write":  # Each needs its own answer from a person.
        return repr(once)
    found = wording.about(vars(message))
    if pressing := [
        f for f in found if f["severity"] == "critical" or message.reason == "escalated"
    ]:
        return str(uuid.uuid5(_NAMESPACE, repr([(each["id"], each["state"]) for each in pressing])))
    return message.outcome if problem and not message.recovered else None
