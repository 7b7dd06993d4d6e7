"""Calls a workspace's skills in skill hosts, for one run."""

import math
from base64 import b64decode
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import structlog

from matins.coordination.circuit_breaker import CircuitBreakers
from matins.db.database import Database
from matins.db.execution import files, writes
from matins.db.execution.open_calls import NewCall
from matins.db.execution.steps import NewStep
from matins.definitions.catalogue import Catalogue, SkillSpec
from matins.definitions.schemas import faults_against
from matins.definitions.steps import StepSpec
from matins.files import File
from matins.outcome import Outcome
from matins.redaction import redact
from matins.runs.breakers import waiting_for
from matins_worker.claim import Claim, Stop
from matins_worker.journal import Journal, current_position
from matins_worker.skills.host import Host, HostError, Tenant
from matins_worker.skills.library import Library
from matins_worker.skills.protocol import MCP, Reply
from matins_worker.spans import call_span
from matins_worker.tools.new_items import NewItems

log = structlog.get_logger()


@dataclass(frozen=True)
class SkillCaller:
    claim: Claim
    journal: Journal
    library: Library
    breakers: CircuitBreakers
    handled_in: Database | None = field(default=None, kw_only=True)  # If not in the run's own.

    def skills_of(self, steps: Iterable[StepSpec]) -> dict[str, SkillSpec]:
        patterns, required, functions = [], [], []
        for step in steps:
            patterns += step.skills
            required += step.agent.requires if step.agent else []
            functions += [step.function] if step.function else []
        if not (patterns or required or functions):
            return {}
        patterns = list(dict.fromkeys(patterns))
        catalogue = self._catalogue(patterns, required, functions)
        return catalogue.with_reads(self.claim.version.job.read_only).allowed(patterns)

    def host_of(self, function: str) -> AbstractContextManager[Host]:
        spec = self._catalogue([], [], [function]).functions[function]
        return self.library.host_of_its_own(spec, self._tenant, self.claim.allow(math.inf))

    def _catalogue(
        self, patterns: list[str], required: list[str], functions: list[str]
    ) -> Catalogue:
        catalogue = self.library.catalogue([*patterns, *functions], self.claim.allow(math.inf))
        skills = (*patterns, *required)
        for lack in (*map(catalogue.lacks, skills), *map(catalogue.lacks_function, functions)):
            if lack:
                broken = "".join(f" ({problem})" for problem in catalogue.problems[:3])
                raise HostError(lack + broken)
        return catalogue

    def host_for(self, skill: SkillSpec) -> AbstractContextManager[Host]:
        if wait := self.breakers.closed_in(f"skill:{skill.name}", skill.timeout, self._tenant.job):
            raise Stop(Outcome.later(waiting_for("skill", skill.name), wait))
        return self.library.host_for(skill, self._tenant, self.claim.allow(math.inf))

    @cached_property
    def _tenant(self) -> Tenant:
        return self.claim.query(lambda db: Tenant.of(db, self.claim.version, self.claim.run.lane))

    def fault_in(self, skill: SkillSpec, arguments: dict[str, Any]) -> str | None:
        if skill.file is None:
            faults = faults_against(skill.parameters, arguments)
            return f"Bad arguments, so nothing was done. {faults}" if faults else None
        # It makes no call, so it must not take a half-open breaker's one probe.
        with self.library.host_for(skill, self._tenant, self.claim.allow(math.inf)) as host:
            prepared = host.prepare(skill, arguments, self.claim.allow(skill.timeout))
        return None if prepared.succeeded else prepared.message

    def read(self, position: str, skill: SkillSpec, arguments: dict[str, Any]) -> NewStep:
        self.journal.checkpoint()
        with self.host_for(skill) as host:
            self.journal.stop_unless_free()  # A host can take seconds to come.
            key = writes.call_id(self.claim.run.id, position)
            reply = self.invoke(
                host, skill, arguments, key, timeout=self.claim.allow(skill.timeout)
            )
        return NewStep(
            kind="read",
            name=skill.name,
            arguments=arguments,
            status="ok" if reply.succeeded else "error",
            result=reply.value,
            error=reply.message or None,
        )

    def invoke(
        self,
        host: Host,
        skill: SkillSpec,
        arguments: dict[str, Any],
        call_id: str,
        *,
        timeout: float,
        since: float | None = None,
        reconcile: bool = False,
    ) -> Reply:
        run = self.claim.run
        context: dict[str, str | None] = {
            "idempotency_key": call_id,
            "run_id": run.root_id,
            "job": run.job,
            "trace_id": run.trace_id,
        }
        items = self.new_items(call_id)
        about = {"gen_ai.tool.name": skill.name, "gen_ai.tool.type": "function"}
        about |= {"gen_ai.tool.call.id": call_id}
        about |= {"matins.call": "read_back" if reconcile else skill.kind}
        read = NewCall(
            position=current_position(), kind="read", name=skill.name, arguments=arguments
        )
        shown = read if skill.kind == "read" else None  # A write has its intent.
        with (
            self.journal.activity.of(skill.name, lambda: host.logged, shown),
            structlog.contextvars.bound_contextvars(skill=skill.name),
            call_span(self.claim, "execute_tool", skill.name, about) as (span, traceparent),
        ):
            log.info("reading back" if reconcile else "calling skill")
            reply = host.call(
                skill,
                arguments,
                context | {"traceparent": traceparent},
                timeout,
                since=since,
                reconcile=reconcile,
                unhandled=items.unhandled,
            )
            span.error = None if reply.succeeded else "skill_error"
            span.content = {"gen_ai.tool.call.arguments": arguments}
            span.content |= {
                "gen_ai.tool.call.result": reply.value,
                "matins.error": reply.message or None,
            }
        # A SkillError is an answer. Only an exception, a crash or a timeout counts against it.
        self.note_health(skill, failed=reply.status == "error", cause=reply.message)
        if reply.forget:
            self.journal.defer(
                lambda sql: writes.forget(sql, run.job, reply.forget, by_call=call_id)
            )
        if reply.succeeded:
            items.note()
        for file in map(_unpacked, reply.files):
            self.journal.defer(partial(files.add, run=run, call_id=call_id, file=file))
        return reply

    def new_items(self, call_id: str) -> NewItems:
        return NewItems(self.journal, self.claim.run, call_id, self.handled_in)

    def note_health(self, skill: SkillSpec, *, failed: bool, cause: str) -> None:
        rule, job = self.claim.app.config().breaker, self._tenant.job
        self.breakers.record(f"skill:{skill.name}", rule, failed=failed, cause=cause, caller=job)


def _unpacked(sent: dict[str, str]) -> File:
    """Bytes that are not text pass through the masking unchanged."""
    text = redact(b64decode(sent["content"]).decode(errors="surrogateescape"))
    name = redact(sent["name"])[:100]
    return File(name, text.encode(errors="surrogateescape"), sent["content_type"])


def sequence_of_read(position: str, skill: SkillSpec) -> str | None:
    """A built-in may read the memory, and an MCP server may keep state from call to call."""
    if skill.file is None:
        return None
    return skill.file if skill.file.startswith(MCP) else position
