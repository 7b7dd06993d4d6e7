"""Editing a step, the schedule, or the whole text. Each ends in the same save."""

from collections.abc import Callable
from itertools import count, takewhile
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Response
from pydantic import ValidationError

from matins.errors import MatinsError
from matins.revisions import drafts, edits
from matins.revisions.drafts import StepFields, Timetable
from matins.revisions.edits import Draft
from matins.workflow.steps import KINDS
from matins_console.bodies import number_field
from matins_console.drawings import graph
from matins_console.pages.visits import BOTH, AVisit, Visit

router = APIRouter(prefix="/jobs/{name}")


@router.api_route("/steps/{id}", methods=BOTH)
def step(visit: AVisit, name: str, id: str) -> Response:
    def change(draft: Draft) -> Draft:
        given = {key: visit.form[key] for key in StepFields.model_fields if key in visit.form}
        return drafts.change_step(draft, id, StepFields.model_validate(given))

    fleet = visit.fleet
    current = edits.draft_of(fleet, name)
    job = fleet.versions.get(fleet.db, name, current.base).job
    return _edit(
        visit,
        name,
        current,
        change,
        "edit_step.html",
        id=id,
        fields=drafts.step_fields(current, id).model_dump() | visit.form,
        job=job,
        drawing=graph.draw(job.graph),
        kinds=KINDS,
        models=list(fleet.config().models),
    )


@router.api_route("/schedule", methods=BOTH)
def schedule(visit: AVisit, name: str) -> Response:
    form, current = visit.form, edits.draft_of(visit.fleet, name)
    rows = takewhile(lambda row: f"value{row}" in form, count())
    clocks = [{"kind": form.get(f"kind{row}"), "value": form[f"value{row}"]} for row in rows]
    shown = {"timezone": form.get("timezone", ""), "clocks": clocks}
    if not form:
        stored = drafts.timetable(current).model_dump()
        shown = stored | {"clocks": [*stored["clocks"], {"kind": "cron", "value": ""}]}
    return _edit(
        visit,
        name,
        current,
        lambda draft: drafts.change_timetable(draft, Timetable.model_validate(shown)),
        "edit_schedule.html",
        kinds=drafts.CLOCK_KINDS,
        **shown,
    )


@router.api_route("/source", methods=BOTH)
def source(visit: AVisit, name: str) -> Response:
    def change(draft: Draft) -> Draft:
        includes = {path: visit.form.get(path, text) for path, text in draft.includes.items()}
        return Draft(base=draft.base, source=visit.form.get("source", ""), includes=includes)

    return _edit(visit, name, edits.draft_of(visit.fleet, name), change, "edit_source.html")


def _edit(
    visit: Visit,
    name: str,
    current: Draft,
    change: Callable[[Draft], Draft],
    template: str,
    /,
    **names: Any,
) -> Response:
    """After a refusal, the page keeps the draft. A second save goes on from the latest version."""
    draft = current

    def save() -> str:
        nonlocal draft
        base = number_field(visit.form, "base") or 0
        try:
            draft = change(current)
        except ValidationError as error:
            first = error.errors()[0]
            raise MatinsError(f"{first['loc'][-1]}: {first['msg']}") from None
        based = draft.model_copy(update={"base": base})
        saved = edits.save(visit.fleet, name, based, by=visit.token.name)
        difference = f"/diff?old={saved.version - 1}&new={saved.version}"
        return f"/jobs/{quote(name)}{difference if saved.change == 'edited' else ''}"

    done = visit.act({"save": ("admin", save)})
    return done or visit.page(template, name=name, draft=draft, **names)
