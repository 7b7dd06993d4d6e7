"""POST /hooks/JOB. It answers with a success only once the run's row is committed."""

import asyncio
from dataclasses import replace
from datetime import timedelta
from urllib.parse import parse_qs
from weakref import WeakValueDictionary

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from matins.app_context import AppContext
from matins.db.execution import seen_events
from matins.db.registry import jobs
from matins.definitions.triggers import Trigger, Webhook
from matins.runs.admission import Admission, admit
from matins.runs.events import message_firing
from matins.runs.firing import Firing
from matins_console.public.schemes import SCHEMES, Delivery, proven

router = APIRouter()

# A sender that gives no id is taken to be retrying if it sends the same body this soon.
_RETRIES_WITHIN = timedelta(minutes=5)
# So that a flood for a job with a slow `key` does not take every thread and every connection.
_AT_ONCE_FOR_A_JOB = 3
_turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()


@router.post("/hooks/{job}")
async def receive(job: str, request: Request) -> JSONResponse:
    app: AppContext = request.app.state.context
    delivery = await Delivery.of(request, app.settings.max_input_bytes)
    async with _turns.setdefault(job, asyncio.Semaphore(_AT_ONCE_FOR_A_JOB)):
        admission = await run_in_threadpool(_admit, app, job, delivery)
    run = admission.announce(app.broker)
    answer = {name: getattr(run, name) for name in ("id", "job", "key", "state", "reason")}
    return JSONResponse(answer, 202 if admission.new else 200)


def _admit(app: AppContext, job: str, delivery: Delivery) -> Admission:
    version = app.versions.current(app.db, job) if jobs.is_applied(app.db, job) else None
    triggers = {t.webhook: t for t in version.job.triggers if t.webhook} if version else {}
    if not (version and triggers):
        raise HTTPException(404, "No applied job of this name has a webhook trigger.")
    hook = proven(triggers, delivery)
    firing = _firing(app, job, triggers[hook], hook, delivery)
    with app.db.transaction() as tx:
        return admit(tx, app, version, firing)


def _firing(
    app: AppContext, job: str, trigger: Trigger, hook: Webhook, delivery: Delivery
) -> Firing:
    scheme, body = SCHEMES[hook.scheme], delivery.body or b"{}"
    if body.startswith(b"payload="):  # GitHub's default is a form with the JSON in it.
        body = (
            parse_qs(body.decode("latin-1"), encoding="latin-1")
            .get("payload", [""])[0]
            .encode("latin-1")
        )
    type = delivery.header(scheme.type_headers)
    id = delivery.header(scheme.id_headers) or seen_events.alias(app.db, job, body, _RETRIES_WITHIN)
    firing = message_firing(trigger, app.settings, id, body, type)
    if firing.fault:
        raise HTTPException(400, firing.fault.headline)
    if (hook.scheme, type) == ("github", "ping"):  # It only says that the hook was set up.
        return replace(firing, condition='event.type != "ping"')
    return firing
