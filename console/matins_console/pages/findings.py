"""All findings, and what can be done about one on any page."""

from fastapi import APIRouter, Response

from matins.db.registry.selection import Selector
from matins.operations import findings
from matins_console.pages.request_context import BOTH, Actions, RequestContext, SignedIn

router = APIRouter()

_LISTED = 200


@router.api_route("/findings", methods=BOTH)
def show(ctx: SignedIn, job: str = "", resolved: bool = False) -> Response:
    if done := ctx.act(finding_actions(ctx)):
        return done
    selector = Selector(job.strip() or None)
    found = []
    with ctx.explaining():
        found = findings.list_findings(ctx.app, selector, resolved_too=resolved, limit=_LISTED + 1)
    return ctx.page(
        "findings.html", findings=found[:_LISTED], more=found[_LISTED:], job=job, resolved=resolved
    )


def finding_actions(ctx: RequestContext) -> Actions:
    app, form, by = ctx.app, ctx.form, ctx.person.name

    def chosen() -> str:
        finding = findings.find(app.db, form.get("finding", ""))
        ctx.require_seen(finding.severity, f"{finding.subject} has become {finding.severity}")
        return finding.id

    def mute() -> None:
        findings.mute(app, Selector(chosen()), form.get("for", ""), by=by)

    return {
        "acknowledge": ("approver", lambda: findings.acknowledge(app, chosen(), by=by)),
        "resolve": ("approver", lambda: findings.acknowledge(app, chosen(), resolve=True, by=by)),
        "mute": ("approver", mute),
        "unmute": ("approver", lambda: findings.unmute(app, Selector(chosen()), by=by)),
    }
