"""Editing a step, the schedule, or the whole text. Each ends in the same save."""

from collections.abc import Callable
from itertools import count, takewhile
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Response
from pydantic import ValidationError

from matins.errors import MatinsError, Outdated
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
        # Only what was changed in the form, or it would undo whatever was saved meanwhile.
        shown = drafts.step_fields(edits.draft_of(fleet, name, _base(visit)), id)
        return drafts.change_step(
            draft, id, drafts.changed_fields(shown, StepFields.model_validate(given))
        )

    def fields(draft: Draft) -> dict[str, Any]:
        if isinstance(visit.error, Outdated):  # The draft has both people's changes.
            return drafts.step_fields(draft, id).model_dump()
        return drafts.step_fields(current, id).model_dump() | visit.form

    fleet = visit.fleet
    current = edits.draft_of(fleet, name)
    job = fleet.versions.get(fleet.db, name, current.base).job
    done, draft = _save(visit, name, current, change)
    return done or visit.page(
        "edit_step.html",
        name=name,
        draft=draft,
        id=id,
        fields=fields(draft),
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
    done, draft = _save(
        visit,
        name,
        current,
        lambda it: drafts.change_timetable(it, Timetable.model_validate(shown)),
    )
    return done or visit.page(
        "edit_schedule.html", name=name, draft=draft, kinds=drafts.CLOCK_KINDS, **shown
    )


@router.api_route("/source", methods=BOTH)
def source(visit: AVisit, name: str) -> Response:
    def change(draft: Draft) -> Draft:
        includes = {path: visit.form.get(path, text) for path, text in draft.includes.items()}
        return Draft(base=draft.base, source=visit.form.get("source", ""), includes=includes)

    done, draft = _save(visit, name, edits.draft_of(visit.fleet, name), change)
    return done or visit.page("edit_source.html", name=name, draft=draft)


def _base(visit: Visit) -> int:
    return number_field(visit.form, "base") or 0


def _save(
    visit: Visit, name: str, current: Draft, change: Callable[[Draft], Draft]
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
        based = draft.model_copy(update={"base": _base(visit)})
        saved = edits.save(visit.fleet, name, based, by=visit.token.name)
        difference = f"/diff?old={saved.version - 1}&new={saved.version}"
        return f"/jobs/{quote(name)}{difference if saved.change == 'edited' else ''}"

    return visit.act({"save": ("admin", save)}), draft
