"""Editing a step, the schedule, or the whole text. Each ends in the same save."""

from collections.abc import Callable
from itertools import count, takewhile
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Response
from pydantic import ValidationError

from matins.definitions.steps import KINDS
from matins.errors import MatinsError, Outdated
from matins.operations.revisions import drafts, edits
from matins.operations.revisions.drafts import StepFields, Timetable
from matins.operations.revisions.edits import Draft
from matins_console.bodies import number_field
from matins_console.drawings import graph
from matins_console.pages.request_context import BOTH, RequestContext, SignedIn

router = APIRouter(prefix="/jobs/{name}")


@router.api_route("/steps/{id}", methods=BOTH)
def step(ctx: SignedIn, name: str, id: str) -> Response:
    def change(draft: Draft) -> Draft:
        given = {key: ctx.form[key] for key in StepFields.model_fields if key in ctx.form}
        # Only what was changed in the form, or it would undo whatever was saved meanwhile.
        shown = drafts.step_fields(edits.draft_of(app, name, _base(ctx)), id)
        return drafts.change_step(
            draft, id, drafts.changed_fields(shown, StepFields.model_validate(given))
        )

    def fields(draft: Draft) -> dict[str, Any]:
        if isinstance(ctx.error, Outdated):  # The draft has both people's changes.
            return drafts.step_fields(draft, id).model_dump()
        return drafts.step_fields(current, id).model_dump() | ctx.form

    app = ctx.app
    current = edits.draft_of(app, name)
    job = app.versions.get(app.db, name, current.base).job
    done, draft = _save(ctx, name, current, change)
    return done or ctx.page(
        "edit_step.html",
        name=name,
        draft=draft,
        id=id,
        fields=fields(draft),
        job=job,
        drawing=graph.draw(job.graph),
        kinds=KINDS,
        models=list(app.config().models),
    )


@router.api_route("/schedule", methods=BOTH)
def schedule(ctx: SignedIn, name: str) -> Response:
    form, current = ctx.form, edits.draft_of(ctx.app, name)
    rows = takewhile(lambda row: f"value{row}" in form, count())
    clocks = [{"kind": form.get(f"kind{row}"), "value": form[f"value{row}"]} for row in rows]
    shown = {"timezone": form.get("timezone", ""), "clocks": clocks}
    if not form:
        stored = drafts.timetable(current).model_dump()
        shown = stored | {"clocks": [*stored["clocks"], {"kind": "cron", "value": ""}]}
    done, draft = _save(
        ctx,
        name,
        current,
        lambda it: drafts.change_timetable(it, Timetable.model_validate(shown)),
    )
    return done or ctx.page(
        "edit_schedule.html", name=name, draft=draft, kinds=drafts.CLOCK_KINDS, **shown
    )


@router.api_route("/source", methods=BOTH)
def source(ctx: SignedIn, name: str) -> Response:
    def change(draft: Draft) -> Draft:
        includes = {path: ctx.form.get(path, text) for path, text in draft.includes.items()}
        return Draft(base=draft.base, source=ctx.form.get("source", ""), includes=includes)

    done, draft = _save(ctx, name, edits.draft_of(ctx.app, name), change)
    return done or ctx.page("edit_source.html", name=name, draft=draft)


def _base(ctx: RequestContext) -> int:
    return number_field(ctx.form, "base") or 0


def _save(
    ctx: RequestContext, name: str, current: Draft, change: Callable[[Draft], Draft]
) -> tuple[Response | None, Draft]:
    """After a refusal, the page keeps the draft. A second save goes on from the latest version."""
    draft = current

    def save() -> str:
        nonlocal draft
        try:
            draft = change(current)
        except ValidationError as error:
            first = error.errors()[0]
            raise MatinsError(f"{first['loc'][-1]}: {first['msg']}") from None
        based = draft.model_copy(update={"base": _base(ctx)})
        saved = edits.save(ctx.app, name, based, by=ctx.token.name)
        difference = f"/diff?old={saved.version - 1}&new={saved.version}"
        return f"/jobs/{quote(name)}{difference if saved.change == 'edited' else ''}"

    return ctx.act({"save": ("admin", save)}), draft
