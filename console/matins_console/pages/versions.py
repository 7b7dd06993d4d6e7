"""A job's versions: all of them, one whole, and the difference between two."""

from urllib.parse import quote

from fastapi import APIRouter, Response

from matins.db.registry import jobs
from matins.operations.revisions import edits, versions
from matins_console.bodies import number_field
from matins_console.drawings import differences
from matins_console.pages.request_context import BOTH, Actions, RequestContext, SignedIn

router = APIRouter(prefix="/jobs/{name}")


@router.api_route("/versions", methods=BOTH)
def listed(ctx: SignedIn, name: str) -> Response:
    return ctx.act(rollback_action(ctx, name)) or ctx.page(
        "versions.html",
        name=name,
        stored=jobs.latest(ctx.app.db, name),
        versions=versions.listed(ctx.app, name),
        origin=versions.origin,
    )


@router.api_route("/versions/{number}", methods=BOTH)
def whole(ctx: SignedIn, name: str, number: int) -> Response:
    return ctx.act(rollback_action(ctx, name)) or ctx.page(
        "version.html",
        name=name,
        number=number,
        stored=jobs.latest(ctx.app.db, name),
        texts=versions.texts(ctx.app, name, number),
    )


@router.get("/diff")
def diff(ctx: SignedIn, name: str, old: int, new: int) -> Response:
    latest = jobs.latest(ctx.app.db, name).version
    return ctx.page(
        "diff.html",
        name=name,
        old=old,
        new=new,
        lines=[*differences.lines_of(versions.compare(ctx.app, name, old, new))],
        latest=latest,
        warnings=edits.warnings(ctx.app, name) if new == latest else [],
    )


def rollback_action(ctx: RequestContext, name: str) -> Actions:
    def rollback() -> str:
        latest = jobs.latest(ctx.app.db, name)
        ctx.require_seen(latest.version, f"{latest.actor} has changed the job")
        versions.rollback(ctx.app, name, number_field(ctx.form, "version"), by=ctx.person.name)
        return f"/jobs/{quote(name)}"

    return {"rollback": ("admin", rollback)}
