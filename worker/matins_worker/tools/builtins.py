"""What the built-in skills do. They are Matins's own code, so they run in the worker."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from pydantic import ValidationError

from matins.db.database import Transaction
from matins.db.execution.steps import NewStep, step_of
from matins.definitions.catalogue import SkillSpec
from matins.notify.messages import Message, post
from matins.notify.written import writes_in_brief
from matins.redaction import redact_data
from matins.runs import memory
from matins_worker.claim import Claim
from matins_worker.journal import Journal
from matins_worker.model.gateway import Gateway
from matins_worker.skills import builtins
from matins_worker.skills.signature import explain_arguments
from matins_worker.tools.guards import last_write, reserve_write
from matins_worker.tools.recall import recall

# The run's ending lets it go, so it waits this long only for a slow model.
_FOR_FINDINGS, _NOW = timedelta(minutes=1), timedelta()


@dataclass(frozen=True)
class Builtins:
    claim: Claim
    journal: Journal
    models: Gateway

    def call(self, position: str, skill: SkillSpec, arguments: dict[str, Any]) -> NewStep:
        assert skill.kind != "agent"
        step = NewStep(kind=skill.kind, name=skill.name, arguments=arguments)
        try:
            match skill.name:
                case "notify":
                    return self._notify(position, step)
                case "recall":
                    self.journal.checkpoint()
                    return recall(self.claim, self.models, step)
                case "read_memory":
                    return replace(step, result=self._memory_with({}))
                case _:
                    return self._save_memory(step)
        except ValidationError as error:
            return replace(step, status="error", error=explain_arguments(error))

    def notify_step(
        self, position: str, headline: str, details: str | None, to: list[str] | None
    ) -> NewStep:
        arguments = redact_data({"headline": headline, "details": details, "to": to})
        step = NewStep(kind="write", name="notify", arguments=arguments)
        return self._send(position, step, headline, details, to=to)

    def _notify(self, position: str, step: NewStep) -> NewStep:
        report = builtins.Notify.model_validate(step.arguments)
        to = self.claim.version.job.notify.to
        if not (self.claim.app.config().notify.to if to is None else to):
            return replace(step, status="error", error="Nothing was sent: the job has no channel.")
        # A model wrote this, and it may stand in for the verdict's message.
        return self._send(position, step, report.headline, report.details, lists_writes=True)

    def _send(
        self,
        position: str,
        step: NewStep,
        headline: str,
        details: str | None,
        *,
        to: list[str] | None = None,
        lists_writes: bool = False,
    ) -> NewStep:
        claim = self.claim
        last = last_write(claim, self.journal, position, step.name)
        if last and last.arguments == step.arguments:
            return replace(step, status="duplicate", result=last.result)

        def queue(tx: Transaction) -> None:
            reserve_write(tx, claim, step.name)
            message = Message(
                event="message",
                headline=" ".join(headline.split()),
                details=details,
                writes=writes_in_brief(tx, claim.run) if lists_writes else (),
            )
            once = (claim.run.id, self._across_resumes(position))
            message = message.about(claim.root).with_files_of(tx, claim.run)
            wait = _FOR_FINDINGS if to is None and _may_be_the_report(claim, position) else _NOW
            post(tx, message, claim.version, news=True, once=once, to=to, wait=wait)

        self.journal.commit_if_free(queue)
        return replace(step, result={"queued": True} | ({"to": to} if to else {}))

    def _across_resumes(self, position: str) -> str:
        """A message has no intent, and a function's call may get another number next time."""
        if not self.claim.version.job.graph.steps[step_of(position)].function:
            return position

        def unnumbered(position: str) -> str:
            return re.sub(r"/\d+", "/", position)

        same = [s for s in self.journal.steps() if unnumbered(s.position) == unnumbered(position)]
        return f"{unnumbered(position)}#{len(same)}"

    def _save_memory(self, step: NewStep) -> NewStep:
        claim, changes = self.claim, builtins.SaveMemory.model_validate(step.arguments).changes
        if why := memory.excess(self._memory_with(changes), claim.app.settings):
            self.journal.commit(
                lambda tx, _: memory.alert_memory_full(tx, claim.version, claim.root, why)
            )
            return replace(
                step, status="error", error=f"Not saved, because with this change {why}."
            )
        return replace(step, result={"kept": "if this run succeeds"})

    def _memory_with(self, more: dict[str, Any]) -> dict[str, Any]:
        initial, changes = (
            self.claim.version.job.memory.initial,
            memory_changes(self.journal.steps()),
        )
        return memory.merged(initial, self.claim.names()["memory"], changes | more)


def _may_be_the_report(claim: Claim, position: str) -> bool:
    """If so, the run's findings go out with it, and not in a second message."""
    job = claim.version.job
    later = job.graph.after(step_of(position))
    has_findings = job.has_agents or job.findings
    return bool(has_findings) and not claim.child and all(step.condition for step in later)


def memory_changes(steps: Iterable[NewStep]) -> dict[str, Any]:
    """What these steps have saved. It lives in the journal until the verdict commits it."""
    saves = (step for step in steps if (step.kind, step.status) == ("memory", "ok"))
    return {key: value for step in saves for key, value in step.arguments["changes"].items()}
