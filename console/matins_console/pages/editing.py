"""Editing a step, the schedule, or the whole text. Each ends in the same save."""

from collections.abc import Callable
from itertools import count, islice, takewhile
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Response
from pydantic import ValidationError

from matins.db.registry import jobs
from matins.definitions.job import Job
from matins.definitions.steps import KINDS
from matins.definitions.timing.clocks import Once
from matins.errors import MatinsError, Outdated
from matins.operations.revisions import drafts, edits, versions
from matins.operations.revisions.drafts import StepFields, Timetable
from matins.operations.revisions.edits import Draft
from matins.operations.revisions.merging import merged
from matins_console.bodies import number_field
from matins_console.drawings import differences, graph
from matins_console.pages.request_context import BOTH, RequestContext, SignedIn

router = APIRouter(prefix="/jobs/{name}")

_SLOTS_SHOWN = 5

Change = Callable[[Draft], Draft]


class _Editor:
    """A form's change is made to the version that the form began from, its `base`. That is then
    merged with whatever has been saved since, once the person has `seen` it.
    """

    def __init__(self, ctx: RequestContext, name: str, base: int | None) -> None:
        self._ctx = ctx
        self._name = name
        self.latest = edits.draft_of(ctx.app, name)
        self.base = edits.draft_of(ctx.app, name, number_field(ctx.form, "base") or base)
        self.job = ctx.app.versions.get(ctx.app.db, name, self.base.base).job
        self.draft = self.base  # What the YAML editor shows.

    def changed(self, change: Change) -> Draft:
        try:
            self.draft = change(self.base)
        except ValidationError as error:
            first = error.errors()[0]
            raise MatinsError(f"{first['loc'][-1]}: {first['msg']}") from None
        if (both := merged(self.base, self.draft, self.latest)).has_conflict:
            self.draft = both
        return both

    def save(self, change: Change) -> Response | None:
        ctx, name = self._ctx, self._name

        def save() -> str:
            both = self.changed(change)
            seen = number_field(ctx.form, "seen") or self.base.base
            if seen != self.latest.base and not both.has_conflict:
                raise Outdated(
                    f"{self._last_editor} has stored version {self.latest.base} since you began. "
                    "Look at that change below. If you save again, both changes are kept."
                )
            self._refuse_past_times(edits.check(ctx.app, name, both).job)
            saved = edits.save(ctx.app, name, both, by=ctx.person.name)
            difference = f"/diff?old={saved.version - 1}&new={saved.version}"
            return f"/jobs/{quote(name)}{difference if saved.change == 'edited' else ''}"

        return ctx.act({"save": ("admin", save)})

    def page(self, template: str, **names: Any) -> Response:
        app, base, latest = self._ctx.app, self.base.base, self.latest.base
        since = versions.compare(app, self._name, base, latest) if base < latest else ""
        return self._ctx.page(
            template,
            name=self._name,
            base=base,
            latest=latest,
            draft=self.draft,
            meanwhile=[*differences.lines_of(since)],
            instances=len(jobs.instances(app.db, self._name)),
            last_editor=self._last_editor,
            **names,
        )

    @property
    def _last_editor(self) -> str | None:
        return versions.in_use(self._ctx.app.db, self._name).actor

    def _refuse_past_times(self, job: Job) -> None:
        now, known = self._ctx.app.db.now(), {each.name for each in self.job.schedules("")}
        for each in job.schedules(""):
            if isinstance(each.clock, Once) and each.name not in known and each.clock.slot <= now:
                raise MatinsError(f"{each.clock}, has passed. Give a later time, or use Run now.")


@router.api_route("/steps/{id}", methods=BOTH)
def step(ctx: SignedIn, name: str, id: str, base: int | None = None) -> Response:
    editor = _Editor(ctx, name, base)
    given = {key: ctx.form[key] for key in StepFields.model_fields if key in ctx.form}
    fields = drafts.step_fields(editor.base, id).model_dump() | given
    done = editor.save(lambda it: drafts.change_step(it, id, StepFields.model_validate(given)))
    return done or editor.page(
        "edit_step.html",
        id=id,
        fields=fields,
        job=editor.job,
        nodes=graph.draw(editor.job.graph),
        kinds=KINDS,
        models=list(ctx.app.config().models),
    )


@router.api_route("/schedule", methods=BOTH)
def schedule(ctx: SignedIn, name: str, base: int | None = None) -> Response:
    form, editor = ctx.form, _Editor(ctx, name, base)
    rows = takewhile(lambda row: f"value{row}" in form, count())
    clocks = [{"kind": form.get(f"kind{row}"), "value": form[f"value{row}"]} for row in rows]
    shown = {"timezone": form.get("timezone", ""), "clocks": clocks}
    if not form:
        stored = drafts.timetable(editor.base).model_dump()
        shown = stored | {"clocks": [*stored["clocks"], {"kind": "cron", "value": ""}]}

    def change(draft: Draft) -> Draft:
        return drafts.change_timetable(draft, Timetable.model_validate(shown))

    job: Job | None = None if form else editor.job
    if form.get("action") == "preview":
        with ctx.explaining():
            job = edits.check(ctx.app, name, editor.changed(change)).job
    elif done := editor.save(change):
        return done
    now = ctx.app.db.now()
    slots = {
        str(each.clock): [*islice(each.clock.after(now), _SLOTS_SHOWN)]
        for each in (job.schedules(name) if job else ())
    }
    return editor.page(
        "edit_schedule.html", kinds=drafts.CLOCK_KINDS, job=job, slots=slots, **shown
    )


@router.api_route("/source", methods=BOTH)
def source(ctx: SignedIn, name: str, base: int | None = None) -> Response:
    def change(draft: Draft) -> Draft:
        includes = {path: ctx.form.get(path, text) for path, text in draft.includes.items()}
        return Draft(base=draft.base, source=ctx.form.get("source", ""), includes=includes)

    editor = _Editor(ctx, name, base)
    return editor.save(change) or editor.page("edit_source.html")
