"""Changes one step, or the schedule, in a job's text. Pure."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from matins.definitions.includes import prompt_path
from matins.definitions.job import SOLE_STEP
from matins.definitions.steps import KINDS, ONLY_WITH, Kind
from matins.definitions.triggers import ONLY_WITH as TRIGGER_KEYS
from matins.errors import MatinsError, NotFound, suggest
from matins.operations.revisions.edits import Draft
from matins.operations.revisions.rewriting import read, rewritten

ClockKind = Literal["cron", "every", "at"]
CLOCK_KINDS: tuple[ClockKind, ...] = ("cron", "every", "at")

# Where each kind of step keeps its main text. `skill` and `rule` are nothing but that.
TEXT_KEYS = {
    "ask": "prompt",
    "agent": "goal",
    "approval": "message",
    "notify": "message",
    "external": "skill",
}


class _Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class StepFields(_Fields):
    """In a change, null leaves a field alone, and empty text takes it back to its default."""

    kind: Kind | None = None
    text: str | None = None  # Its prompt, goal, message, rule or skill.
    model: str | None = None
    timeout: str | None = None
    position: int | None = None  # From 1.
    needs: str | None = None  # Ids with commas between, or `[]` for none.


class Clock(_Fields):
    kind: ClockKind
    value: str


class Timetable(_Fields):
    """All of the job's clocks. A new one takes over the settings of one that is left out."""

    timezone: str
    clocks: list[Clock]


def step_fields(draft: Draft, id: str) -> StepFields:
    job = read(draft.source)
    step = _step(job, id)
    kind = next(kind for kind in KINDS if step.get(kind) is not None)
    body = step[kind] if isinstance(step[kind], dict) else {}
    text = body.get(TEXT_KEYS.get(kind), "" if body else step[kind])
    holder, key = _timeout_place(job, step, kind)
    needs = step.get("needs")
    return StepFields(
        kind=kind,
        text=draft.includes[prompt_path(text["file"])] if isinstance(text, dict) else str(text),
        model=str(body.get("model") or ""),
        timeout=str(holder.get(key) or ""),
        position=1 if step is job else job["steps"].index(step) + 1,
        needs=(", ".join(needs) or "[]") if isinstance(needs, list) else needs or "",
    )


def changed_fields(old: StepFields, new: StepFields) -> StepFields:
    given = new.model_dump(exclude_none=True)
    return StepFields(**{k: v for k, v in given.items() if _plain(v) != _plain(getattr(old, k))})


def change_step(draft: Draft, id: str, wanted: StepFields) -> Draft:
    old = step_fields(draft, id)
    if not (changes := changed_fields(old, wanted).model_dump(exclude_none=True)):
        return draft
    new, changed = old.model_copy(update=changes), set(changes)
    includes, kind = dict(draft.includes), str(new.kind)
    step = _step(job := read(draft.source), id)
    if step is job and changed & {"kind", "position", "needs"}:
        raise MatinsError("this job is a single agent. To give it steps, edit its YAML.")
    if "kind" in changed:
        _change_kind(job, step, str(old.kind), kind)
        changed |= {"text", "model", "timeout"}
    if "text" in changed:
        holder = step[kind] if isinstance(step[kind], dict) else step
        key = kind if holder is step else TEXT_KEYS[kind]
        if isinstance(holder.get(key), dict):
            includes[prompt_path(holder[key]["file"])] = f"{_plain(new.text)}\n"
        else:
            holder[key] = _plain(new.text) + "\n" * str(old.text).endswith("\n")
    if "model" in changed and kind in ("ask", "agent"):
        _put(_body(step, kind), "model", _plain(new.model))
    if "timeout" in changed:
        _put(*_timeout_place(job, step, kind), _plain(new.timeout))
    if "needs" in changed:
        ids = _plain(new.needs).strip("[]").replace(",", " ").split()
        _put(step, "needs", ids if _plain(new.needs) else "")
    source = rewritten(draft.source, job)
    if "position" in changed:
        steps, position = job["steps"], new.position or 0
        if not 1 <= position <= len(steps):
            raise MatinsError(f"position: expected 1 to {len(steps)}, got {position}")
        steps.insert(position - 1, steps.pop(steps.index(step)))
        source = rewritten(source, job)
    return Draft(base=draft.base, source=source, includes=includes)


def timetable(draft: Draft) -> Timetable:
    job = read(draft.source)
    clocks = [Clock(kind=kind, value=str(each[kind])) for each, kind in _clocks(job)]
    return Timetable(timezone=job.get("timezone") or "UTC", clocks=clocks)


def change_timetable(draft: Draft, wanted: Timetable) -> Draft:
    job = read(draft.source)
    if _plain(wanted.timezone) != (job.get("timezone") or "UTC"):
        _put(job, "timezone", _plain(wanted.timezone))
    triggers, stored = job.get("triggers") or [], list(_clocks(job))
    said = [(clock.kind, _plain(clock.value)) for clock in wanted.clocks]
    same = {(kind, str(trigger[kind])) for trigger, kind in stored} & set(said)
    old = (each for each in stored if (each[1], str(each[0][each[1]])) not in same)
    for clock in (c for c, words in zip(wanted.clocks, said, strict=True) if words not in same):
        trigger, kind = next(old, (None, clock.kind))
        if trigger is None:
            triggers.append(trigger := {})
        if kind != clock.kind:
            _drop_kind(trigger, kind, clock.kind, TRIGGER_KEYS)
        trigger[clock.kind] = _plain(clock.value)
    for trigger, kind in old:
        trigger[kind] = ""
    kept = [each for each in triggers if all(each.get(kind) != "" for kind in CLOCK_KINDS)]
    if kept or job.get("triggers"):
        _put(job, "triggers", kept or "")
    return draft.model_copy(update={"source": rewritten(draft.source, job)})


def _clocks(job: Any) -> Iterator[tuple[Any, ClockKind]]:
    triggers = job.get("triggers") or ()
    return ((t, kind) for t in triggers for kind in CLOCK_KINDS if t.get(kind) is not None)


def _step(job: Any, id: str) -> Any:
    steps = {step["id"]: step for step in job["steps"]} if job.get("steps") else {SOLE_STEP: job}
    if id not in steps:
        raise NotFound(f"there is no step {id!r}; {suggest(id, steps)}")
    return steps[id]


def _change_kind(job: Any, step: Any, old: str, new: str) -> None:
    """A prompt's file, its role and its schema go along between `ask` and `agent`."""
    holder, key = _timeout_place(job, step, old)
    holder.pop(key, None)
    kept = {}
    if {old, new} == {"ask", "agent"}:
        body = _body(step, old)
        kept = {TEXT_KEYS[new]: body[TEXT_KEYS[old]]}
        kept |= {key: body[key] for key in ("role", "schema") if key in body}
    _drop_kind(step, old, new, ONLY_WITH)
    step[new] = kept if new in TEXT_KEYS else ""


def _drop_kind(section: Any, old: str, new: str, only_with: dict[str, tuple[str, ...]]) -> None:
    for key in (old, *(key for key, kinds in only_with.items() if new not in kinds)):
        section.pop(key, None)


def _body(step: Any, kind: str) -> Any:
    """In full, if it is shorthand."""
    if not isinstance(step[kind], dict):
        step[kind] = {TEXT_KEYS[kind]: step[kind]}
    return step[kind]


def _timeout_place(job: Any, step: Any, kind: str) -> tuple[Any, str]:
    if step is job:
        job["limits"] = job.get("limits") or {}
        return job["limits"], "time"
    if kind == "approval":
        return _body(step, kind), "expire"
    inner = kind == "external" and step[kind].get("timeout")
    return step[kind] if inner else step, "timeout"


def _put(section: Any, key: str, value: Any) -> None:
    if value == "":
        section.pop(key, None)
    else:
        section[key] = value


def _plain(value: object) -> str:
    return str(value).replace("\r\n", "\n").strip()
