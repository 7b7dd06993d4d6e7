"""Hands one message of a workflow's progress to the skill that the job named."""

from matins.app_context import AppContext
from matins.db.execution import runs
from matins.db.system.outbox import Delivery
from matins.definitions.job import WRITE_BACK_FACTS
from matins.notify.channels.base import SendError
from matins.tracing.spans import run_span_id
from matins_worker.skills.host import HostError, Tenant
from matins_worker.skills.library import Library

_LOAD_SECONDS = 20


def call_with_progress(app: AppContext, library: Library, name: str, delivery: Delivery) -> None:
    """The skill gets those of the facts that it has a parameter for."""
    body = delivery.body
    run = runs.get(app.db, body["run"])
    context = {
        "idempotency_key": delivery.id,
        "run_id": body["run"],
        "job": body["job"],
        "trace_id": body["trace_id"],
        "traceparent": app.tracer.traceparent(run, run_span_id(run.id)),
    }
    try:
        tenant = Tenant.of(app.db, app.versions.get(app.db, run.job, run.version))
        catalogue = library.catalogue([name], _LOAD_SECONDS)
        if lack := catalogue.lacks(name):
            raise SendError(lack)
        if (skill := catalogue.skills[name]).policy != "resend":
            raise SendError(f"{name} may be called twice, so it must be `idempotent=True`")
        facts = {
            fact: body[fact] for fact in WRITE_BACK_FACTS if fact in skill.parameters["properties"]
        }
        with library.host_for(skill, tenant) as host:
            reply = host.call(skill, facts | body["with"], context, skill.timeout)
    except HostError as error:
        raise SendError(str(error)) from None
    if not reply.succeeded:
        raise SendError(reply.message)
